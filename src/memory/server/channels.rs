//! Publishing, and the count of each channel's subscribers.

use redis::Value;

use super::hashing::Map;
use super::reply::{Reply, bulk, count};
use super::state::State;

#[derive(Default)]
pub(super) struct Channels {
    /// No count is 0.
    subscribers: Map<usize>,
    published: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Channels {
    pub(super) fn subscribe(&mut self, channel: &[u8]) {
        *self.subscribers.entry(channel.into()).or_default() += 1;
    }

    pub(super) fn unsubscribe(&mut self, channel: &[u8]) {
        match self.subscribers.get_mut(channel) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.subscribers.remove(channel)),
        }
    }

    pub(super) fn unsubscribe_all(&mut self) {
        self.subscribers.clear();
    }

    pub(super) fn take_published(&mut self) -> Vec<(Vec<u8>, Vec<u8>)> {
        std::mem::take(&mut self.published)
    }

    fn subscribers(&self, channel: &[u8]) -> usize {
        self.subscribers.get(channel).copied().unwrap_or(0)
    }
}

pub(super) fn publish(state: &mut State, words: &[&[u8]]) -> Reply {
    let subscribers = state.channels.subscribers(words[0]);
    if subscribers > 0 {
        state.channels.published.push((words[0].to_vec(), words[1].to_vec()));
    }
    Ok(count(subscribers))
}

pub(super) fn numsub(state: &mut State, words: &[&[u8]]) -> Reply {
    let pair = |channel: &&[u8]| [bulk(channel), count(state.channels.subscribers(channel))];
    Ok(Value::Array(words.iter().flat_map(pair).collect()))
}
