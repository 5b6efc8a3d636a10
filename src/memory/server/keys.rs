//! The commands on keys of any type.

use redis::Value;

use super::keyspace::Data;
use super::reply::{Reply, SYNTAX, bulk, count, status};
use super::state::ServerState;
use super::{glob, hashing, number};

pub(super) fn del(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    Ok(count(words.iter().filter(|key| state.keys.remove(key)).count()))
}

pub(super) fn exists(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    Ok(count(words.iter().filter(|key| state.keys.get(key).is_some()).count()))
}

pub(super) fn pttl(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let now = state.keys.now();
    let expiry = state.keys.get(words[0]).map(|entry| entry.expiry);
    Ok(Value::Int(expiry.map_or(-2, |expiry| expiry.map_or(-1, |expiry| expiry - now))))
}

pub(super) fn pexpire(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    if let Some(option) = words.get(2) {
        return Err(format!("ERR Unsupported option {}", String::from_utf8_lossy(option)).into());
    }
    let life = number::integer(words[1])?;
    let expiry = life.checked_add(state.keys.now());
    let expiry = expiry.ok_or("ERR invalid expire time in 'pexpire' command")?;
    let Some(entry) = state.keys.get(words[0]) else { return Ok(count(0)) };
    entry.expiry = Some(expiry);
    if life <= 0 {
        state.keys.remove(words[0]);
    }
    Ok(count(1))
}

pub(super) fn type_of(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    Ok(status(match state.keys.get(words[0]).map(|entry| &entry.data) {
        None => "none",
        Some(Data::String(_)) => "string",
        Some(Data::Hash(_)) => "hash",
        Some(Data::SortedSet(_)) => "zset",
    }))
}

pub(super) fn flushall(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    if !is_flush_mode(words) {
        return Err(SYNTAX);
    }
    state.keys.clear();
    Ok(Value::Okay)
}

pub(super) fn is_flush_mode(options: &[&[u8]]) -> bool {
    match options {
        [] => true,
        [mode] => mode.eq_ignore_ascii_case(b"sync") || mode.eq_ignore_ascii_case(b"async"),
        _ => false,
    }
}

/// Lists the keys in order of their bytes.
pub(super) fn keys(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let mut keys: Vec<_> = state.keys.names().filter(|key| glob::matches(words[0], key)).collect();
    keys.sort_unstable();
    Ok(Value::Array(keys.into_iter().map(bulk).collect()))
}

pub(super) fn scan(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    walk(state.keys.names(), words, |key| [bulk(key)])
}

/// Returns one page of `SCAN` or `HSCAN`, for which `words` are the cursor and the options.
///
/// Names are listed in order of their hashes, and the cursor is the next hash. So a name that
/// exists during the whole scan is listed exactly once, even if others are added or deleted.
pub(super) fn walk<'a, const N: usize>(
    names: impl Iterator<Item = &'a [u8]>,
    words: &[&[u8]],
    show: impl Fn(&[u8]) -> [Value; N],
) -> Reply {
    let cursor: u64 = number::parse(words[0]).ok_or("ERR invalid cursor")?;
    let (mut pattern, mut most): (&[u8], usize) = (b"*", 10);
    for option in words[1..].chunks(2) {
        match option {
            [name, value] if name.eq_ignore_ascii_case(b"match") => pattern = value,
            [name, value] if name.eq_ignore_ascii_case(b"count") => {
                let value = usize::try_from(number::integer(value)?);
                most = value.ok().filter(|&most| most > 0).ok_or(SYNTAX)?;
            }
            _ => return Err(SYNTAX),
        }
    }
    let hashed = names.map(|key| (hashing::hash(key), key));
    let mut left: Vec<_> = hashed.filter(|&(hash, _)| hash >= cursor).collect();
    left.sort_unstable();
    // Keys with the same hash go on one page, because the cursor cannot point between them.
    let end = (most..left.len()).find(|&end| left[end].0 != left[end - 1].0);
    let next = end.map_or(0, |end| left[end].0);
    left.truncate(end.unwrap_or(usize::MAX));
    let page = left.into_iter().map(|(_, key)| key).filter(|key| glob::matches(pattern, key));
    Ok(Value::Array(vec![
        bulk(next.to_string().as_bytes()),
        Value::Array(page.flat_map(show).collect()),
    ]))
}
