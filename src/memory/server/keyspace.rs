//! The keys, and their expiry.

use super::hashing::Map;
use super::sorted_set::SortedSet;

/// A sweep removes all expired keys. It runs when there are twice as many keys as the last sweep
/// left, plus this many.
const SLACK: usize = 32;

/// A key's value, in one of the types that the locks use.
#[derive(Clone, Debug)]
pub(super) enum Data {
    String(Box<[u8]>),
    Hash(Map<Vec<u8>>),
    SortedSet(SortedSet),
}

/// A key's value and its expiry.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) data: Data,
    /// This is the last millisecond in which the key exists.
    pub(super) expiry: Option<i64>,
}

impl Entry {
    fn is_live(&self, now: i64) -> bool {
        self.expiry.is_none_or(|expiry| now <= expiry)
    }
}

/// All of a server's keys. A key that was once found expired is gone, even if the clock then goes
/// back.
#[derive(Clone, Debug, Default)]
pub(super) struct Keyspace {
    entries: Map<Entry>,
    now: i64,
    left_by_sweep: usize,
}

impl Keyspace {
    /// Returns the time in milliseconds since 1970.
    pub(super) fn now(&self) -> i64 {
        self.now
    }

    pub(super) fn set_time(&mut self, now: i64) {
        self.now = now;
    }

    pub(super) fn get(&mut self, key: &[u8]) -> Option<&mut Entry> {
        if !self.entries.get(key)?.is_live(self.now) {
            self.entries.remove(key);
        }
        self.entries.get_mut(key)
    }

    pub(super) fn insert(&mut self, key: &[u8], data: Data, expiry: Option<i64>) {
        if self.entries.len() >= 2 * self.left_by_sweep + SLACK {
            self.sweep();
        }
        self.entries.insert(key.into(), Entry { data, expiry });
    }

    /// Returns whether the key existed.
    pub(super) fn remove(&mut self, key: &[u8]) -> bool {
        self.entries.remove(key).is_some_and(|entry| entry.is_live(self.now))
    }

    pub(super) fn clear(&mut self) {
        *self = Keyspace { now: self.now, ..Keyspace::default() };
    }

    /// Returns every key, in no fixed order.
    pub(super) fn names(&mut self) -> impl Iterator<Item = &[u8]> {
        self.sweep();
        self.entries.keys().map(|key| &**key)
    }

    fn sweep(&mut self) {
        self.entries.retain(|_, entry| entry.is_live(self.now));
        self.left_by_sweep = self.entries.len();
        self.entries.shrink_to(4 * self.left_by_sweep + 2 * SLACK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expired_keys_that_nobody_reads_do_not_pile_up() {
        let mut keys = Keyspace::default();
        for now in 0..10_000 {
            keys.set_time(now);
            keys.insert(&now.to_le_bytes(), Data::String(Box::default()), Some(now + 10));
            assert!(keys.entries.len() <= 2 * 10 + SLACK);
        }
        assert_eq!(keys.names().count(), 11);
    }
}
