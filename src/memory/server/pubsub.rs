//! The commands on channels.

use redis::Value;

use super::reply::{Reply, bulk, count};
use super::state::ServerState;

pub(super) fn publish(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    Ok(count(state.channels.publish(words[0], words[1])))
}

pub(super) fn numsub(state: &mut ServerState, words: &[&[u8]]) -> Reply {
    let pair = |channel: &&[u8]| [bulk(channel), count(state.channels.subscribers(channel))];
    Ok(Value::Array(words.iter().flat_map(pair).collect()))
}
