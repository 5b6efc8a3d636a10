//! The commands on sorted sets. A stored set is never empty.

use redis::Value;

use super::keyspace::Data;
use super::number;
use super::reply::{ErrorText, Reply, SYNTAX, WRONG_TYPE, bulk, count};
use super::sorted_set::{Bound, Member, SortedSet};
use super::state::ServerState;

fn find<'a>(
    state: &'a mut ServerState,
    key: &[u8],
) -> Result<Option<&'a mut SortedSet>, ErrorText> {
    match state.keys.get(key).map(|entry| &mut entry.data) {
        None => Ok(None),
        Some(Data::SortedSet(set)) => Ok(Some(set)),
        Some(_) => Err(WRONG_TYPE),
    }
}

pub(super) fn zadd(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let options = words[1..].iter().take_while(|word| word.eq_ignore_ascii_case(b"xx")).count();
    let (pairs @ [_, ..], []) = words[1 + options..].as_chunks() else { return Err(SYNTAX) };
    let members = pairs.iter().map(|&[score, name]| Ok((name, number::score(score)?)));
    let members = members.collect::<Result<Vec<_>, ErrorText>>()?;
    let only_updates = options > 0;
    let fill = |set: &mut SortedSet| {
        let is_added = |&&(name, score): &&(&[u8], f64)| {
            (!only_updates || set.rank(name).is_some()) && set.insert(name, score)
        };
        count(members.iter().filter(is_added).count())
    };
    if let Some(set) = find(state, words[0])? {
        return Ok(fill(set));
    }
    let mut set = SortedSet::default();
    let added = fill(&mut set);
    if !only_updates {
        state.keys.insert(words[0], Data::SortedSet(set), None);
    }
    Ok(added)
}

pub(super) fn zrem(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    shrink(state, words[0], |set| words[1..].iter().filter(|name| set.remove(name)).count())
}

pub(super) fn zremrangebyscore(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let (min, max) = (bound(words[1])?, bound(words[2])?);
    shrink(state, words[0], |set| set.remove_between(min, max))
}

fn shrink(
    state: &mut ServerState,
    key: &[u8],
    remove: impl FnOnce(&mut SortedSet) -> usize,
) -> Reply {
    let Some(set) = find(state, key)? else { return Ok(count(0)) };
    let removed = remove(set);
    if set.members().is_empty() {
        state.keys.remove(key);
    }
    Ok(count(removed))
}

pub(super) fn zscore(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let found = find(state, words[0])?.and_then(|set| Some(set.members()[set.rank(words[1])?].0));
    Ok(found.map_or(Value::Nil, score))
}

pub(super) fn zcard(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    Ok(count(find(state, words[0])?.map_or(0, |set| set.members().len())))
}

pub(super) fn zrank(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    Ok(find(state, words[0])?.and_then(|set| set.rank(words[1])).map_or(Value::Nil, count))
}

pub(super) fn zrange(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let options = RangeOptions::parse(&words[3..])?;
    if options.most != -1 {
        let text =
            "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX";
        return Err(text.into());
    }
    let (first, last) = (number::integer(words[1])?, number::integer(words[2])?);
    let members = find(state, words[0])?.map_or(&[][..], |set| set.members());
    let len = members.len() as i64;
    let rank = |index: i64| if index < 0 { index + len } else { index };
    let start = rank(first).clamp(0, len);
    let end = rank(last).saturating_add(1).clamp(start, len);
    Ok(options.list(&members[start as usize..end as usize]))
}

pub(super) fn zrangebyscore(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let options = RangeOptions::parse(&words[3..])?;
    let (min, max) = (bound(words[1])?, bound(words[2])?);
    let members = find(state, words[0])?.map_or(&[][..], |set| set.between(min, max));
    // A negative offset skips every member, and a negative count takes every one.
    let size = |number| usize::try_from(number).unwrap_or(usize::MAX);
    let members = members.get(size(options.skip)..).unwrap_or_default();
    Ok(options.list(members.get(..size(options.most)).unwrap_or(members)))
}

/// The options `WITHSCORES` and `LIMIT` of a command that lists a range.
struct RangeOptions {
    has_scores: bool,
    skip: i64,
    most: i64,
}

impl RangeOptions {
    fn parse(mut words: &[&[u8]]) -> Result<RangeOptions, ErrorText> {
        let mut options = RangeOptions { has_scores: false, skip: 0, most: -1 };
        loop {
            words = match words {
                [] => return Ok(options),
                [option, rest @ ..] if option.eq_ignore_ascii_case(b"withscores") => {
                    options.has_scores = true;
                    rest
                }
                [option, skip, most, rest @ ..] if option.eq_ignore_ascii_case(b"limit") => {
                    (options.skip, options.most) = (number::integer(skip)?, number::integer(most)?);
                    rest
                }
                _ => return Err(SYNTAX),
            };
        }
    }

    fn list(&self, members: &[Member]) -> Value {
        Value::Array(if self.has_scores {
            members.iter().flat_map(|member| [bulk(&member.1), score(member.0)]).collect()
        } else {
            members.iter().map(|member| bulk(&member.1)).collect()
        })
    }
}

fn score(score: f64) -> Value {
    Value::BulkString(number::text(score).into_bytes())
}

/// Reads one end of a range. Unlike a score, it may be empty, start with spaces, or overflow.
fn bound(word: &[u8]) -> Result<Bound, ErrorText> {
    let excluded = word.strip_prefix(b"(");
    let score = match excluded.unwrap_or(word) {
        b"" => 0.0,
        digits => {
            number::float(digits.trim_ascii_start()).ok_or("ERR min or max is not a float")?
        }
    };
    Ok(Bound { score, is_included: excluded.is_none() })
}
