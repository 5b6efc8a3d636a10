//! Publishing, and the count of each channel's subscribers.

use super::hashing::Map;

/// The server's subscriptions, and the messages that have yet to be delivered.
#[derive(Default)]
pub(super) struct Channels {
    /// A channel that has no subscribers has no entry.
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

    /// Publishes a message, and returns how many subscribers have heard it.
    pub(super) fn publish(&mut self, channel: &[u8], payload: &[u8]) -> usize {
        let subscribers = self.subscribers(channel);
        if subscribers > 0 {
            self.published.push((channel.to_vec(), payload.to_vec()));
        }
        subscribers
    }

    pub(super) fn subscribers(&self, channel: &[u8]) -> usize {
        self.subscribers.get(channel).copied().unwrap_or(0)
    }
}
