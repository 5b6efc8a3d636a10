//! The commands on strings.

use redis::Value;

use super::keyspace::Data;
use super::number;
use super::reply::{Reply, SYNTAX, WRONG_TYPE, bulk};
use super::state::ServerState;

pub(super) fn get(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    match state.keys.get(words[0]).map(|entry| &entry.data) {
        None => Ok(Value::Nil),
        Some(Data::String(value)) => Ok(bulk(value)),
        Some(_) => Err(WRONG_TYPE),
    }
}

pub(super) fn mget(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    Ok(Value::Array(words.chunks(1).map(|key| get(state, key).unwrap_or(Value::Nil)).collect()))
}

pub(super) fn set(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let (mut must_exist, mut life) = (None, None);
    let mut options = words[2..].iter();
    while let Some(option) = options.next() {
        if option.eq_ignore_ascii_case(b"nx") && must_exist != Some(true) {
            must_exist = Some(false);
        } else if option.eq_ignore_ascii_case(b"xx") && must_exist != Some(false) {
            must_exist = Some(true);
        } else if option.eq_ignore_ascii_case(b"px") {
            life = Some(options.next().ok_or(SYNTAX)?);
        } else {
            return Err(SYNTAX);
        }
    }
    let expiry_after = |life| {
        let expiry = state.keys.now().checked_add(life).filter(|_| life > 0);
        expiry.ok_or("ERR invalid expire time in 'set' command".into())
    };
    let expiry = life.map(|life| number::integer(life).and_then(expiry_after)).transpose()?;
    if must_exist.is_some_and(|must| must != state.keys.get(words[0]).is_some()) {
        return Ok(Value::Nil);
    }
    state.keys.insert(words[0], Data::String(words[1].into()), expiry);
    Ok(Value::Okay)
}
