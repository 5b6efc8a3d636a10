//! The commands on hashes.

use redis::Value;

use super::hashing::Map;
use super::keys::walk;
use super::keyspace::Data;
use super::reply::{ErrorText, Reply, WRONG_TYPE, bulk, count, wrong_arity};
use super::state::ServerState;

/// A hash's fields, with their values.
type Hash = Map<Vec<u8>>;

fn find<'a>(state: &'a mut ServerState, key: &[u8]) -> Result<Option<&'a mut Hash>, ErrorText> {
    match state.keys.get(key).map(|entry| &mut entry.data) {
        None => Ok(None),
        Some(Data::Hash(hash)) => Ok(Some(hash)),
        Some(_) => Err(WRONG_TYPE),
    }
}

fn value(hash: Option<&Hash>, field: &[u8]) -> Value {
    hash.and_then(|hash| hash.get(field)).map_or(Value::Nil, |value| bulk(value))
}

pub(super) fn hget(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    Ok(value(find(state, words[0])?.as_deref(), words[1]))
}

pub(super) fn hmget(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let hash = find(state, words[0])?;
    Ok(Value::Array(words[1..].iter().map(|field| value(hash.as_deref(), field)).collect()))
}

pub(super) fn hdel(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let Some(hash) = find(state, words[0])? else { return Ok(count(0)) };
    let removed = words[1..].iter().filter(|field| hash.remove(**field).is_some()).count();
    if hash.is_empty() {
        state.keys.remove(words[0]);
    }
    Ok(count(removed))
}

pub(super) fn hscan(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    // Redis does not read the options for a key that is missing.
    let hash = find(state, words[0])?;
    let (hash, words) = (hash.as_deref(), &words[1..if hash.is_some() { words.len() } else { 2 }]);
    let fields = hash.into_iter().flat_map(|hash| hash.keys().map(|field| &**field));
    walk(fields, words, |field| [bulk(field), value(hash, field)])
}

pub(super) fn hset(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let (pairs, []) = words[1..].as_chunks() else { return Err(wrong_arity("hset")) };
    let fill = |hash: &mut Hash| {
        let before = hash.len();
        for &[field, value] in pairs {
            hash.insert(field.into(), value.to_vec());
        }
        count(hash.len() - before)
    };
    if let Some(hash) = find(state, words[0])? {
        return Ok(fill(hash));
    }
    let mut hash = Hash::default();
    let added = fill(&mut hash);
    state.keys.insert(words[0], Data::Hash(hash), None);
    Ok(added)
}
