//! The names of the keys that we write. They are stored data: see `docs/keys.md` before a change.

use uuid::Uuid;

use super::invalid::{Invalid, check_length};
use super::votes;

/// Every helper key contains this and no lock's key does, so the two never collide.
const MARKER: &str = "__quorumlock__";
pub(super) const HASH_OF_NO_PREFIX: &str = "__quorumlock__:fence";
const LONGEST_NAME: usize = 1024;
const LONGEST_PREFIX: usize = 256;
/// All names share this many fencing counters, so that the hash does not grow with the number of
/// names.
pub(crate) const COUNTERS: u32 = 4096;

/// The maker of all key names under one prefix.
#[derive(Clone, Debug)]
pub(crate) struct Keys {
    prefix: Vec<u8>,
    hash: Vec<u8>,
    /// The check for the marker skips this many bytes at the start of a lock's key. It is 0 except
    /// for a trial, whose prefix contains the marker.
    reserved: usize,
    /// This has the hash tag of each node, if the nodes are the votes of one cluster.
    tags: &'static [&'static str],
    /// This is the hash tag of the one node that these keys are for, or is empty. It comes after
    /// the prefix.
    tag: &'static str,
}

/// The keys of one lock name. They lack any hash tag, so that they are the same for every node.
#[derive(Clone, Debug)]
pub(crate) struct LockKey {
    pub(crate) bytes: Vec<u8>,
    pub(crate) queue: Vec<u8>,
    /// This is the field of the hash that has the name's fencing counter.
    pub(crate) counter: u32,
    prefix_len: usize,
}

impl Keys {
    pub(crate) fn new(prefix: Vec<u8>) -> Result<Keys, Invalid> {
        check_length("the key prefix", &prefix, LONGEST_PREFIX)?;
        check_unreserved("the key prefix", &prefix)?;
        Ok(Keys { prefix, hash: Vec::new(), reserved: 0, tags: &[], tag: "" }.with_hash())
    }

    /// Works out the name of the hash, which depends on the prefix and the tag.
    fn with_hash(self) -> Keys {
        Keys { hash: self.helper("fence", b""), ..self }
    }

    /// Returns the keys for a client whose nodes are `count` votes of one cluster.
    pub(crate) fn with_votes(self, count: usize) -> Result<Keys, Invalid> {
        if self.prefix.contains(&b'{') {
            return Err(Invalid::new(
                "the key prefix has a {, so it may be a hash tag, which would put all votes on one primary: \
                 with ?votes=, use a prefix that has no braces, or none",
            ));
        }
        let tags =
            votes::tags(count).ok_or_else(|| Invalid::new("a cluster gives 3 or 5 votes"))?;
        Ok(Keys { tags, ..self })
    }

    /// Returns the keys as the node at this position has them.
    pub(crate) fn of_node(&self, node: usize) -> Keys {
        Keys { tag: self.tags.get(node).unwrap_or(&""), ..self.clone() }.with_hash()
    }

    /// Returns the number of votes, if the nodes are the votes of one cluster.
    pub(crate) fn votes(&self) -> Option<usize> {
        Some(self.tags.len()).filter(|count| *count > 0)
    }

    /// Returns keys for a trial lock, with counters of their own. They are all helper keys of this
    /// prefix, so a trial touches no real lock.
    pub(crate) fn for_trial(&self, id: Uuid) -> Keys {
        let prefix = self.helper("trial:", format!("{}:", id.simple()).as_bytes());
        Keys { reserved: prefix.len(), prefix, hash: Vec::new(), tags: &[], tag: "" }.with_hash()
    }

    pub(crate) fn lock(&self, name: &[u8]) -> Result<LockKey, Invalid> {
        if name.is_empty() {
            return Err(Invalid::new("the lock name is empty"));
        }
        check_length("the lock name", name, LONGEST_NAME)?;
        let bytes = [&self.prefix, name].concat();
        check_unreserved("the lock name", &bytes[self.reserved..])?;
        let queue = [&self.prefix, MARKER.as_bytes(), b":queue:", name].concat();
        Ok(LockKey { counter: counter_of(&bytes), prefix_len: self.prefix.len(), bytes, queue })
    }

    /// Returns the lock that has this key, unless it is a helper key or could not be a lock's.
    pub(crate) fn lock_at(&self, key: &[u8]) -> Option<LockKey> {
        self.lock(key.strip_prefix(self.prefix.as_slice())?.strip_prefix(self.tag.as_bytes())?).ok()
    }

    /// Returns the other pairs of prefix and name that make the same key. There are none if a hash
    /// tag stands between prefix and name.
    pub(crate) fn aliases(&self, key: &LockKey) -> Vec<(Keys, LockKey)> {
        let alias = |length: usize| {
            let keys = Keys::new(key.bytes[..length].to_vec()).ok()?;
            keys.lock(&key.bytes[length..]).ok().map(|key| (keys, key))
        };
        (0..key.bytes.len())
            .filter(|length| *length != self.prefix.len() && self.tags.is_empty())
            .filter_map(alias)
            .collect()
    }

    /// Returns the lock of the job whose record has this key.
    pub(crate) fn runs_at(&self, key: &[u8]) -> Option<LockKey> {
        self.lock(key.strip_prefix(self.runs(b"").as_slice())?).ok()
    }

    /// Returns the id of the holder whose tombstone has this key.
    pub(crate) fn tombstone_at(&self, key: &[u8]) -> Option<Uuid> {
        Uuid::try_parse_ascii(key.strip_prefix(self.helper("ended:", b"").as_slice())?).ok()
    }

    /// Returns a `SCAN` pattern for the records of the jobs whose names match `pattern`.
    pub(crate) fn runs_pattern(&self, pattern: Glob<'_>) -> Vec<u8> {
        pattern.after(&self.runs(b""))
    }

    /// Returns a `SCAN` pattern for the keys of the locks whose names match `pattern`.
    pub(crate) fn pattern(&self, pattern: Glob<'_>) -> Vec<u8> {
        pattern.after(&self.start())
    }

    pub(crate) fn prefix(&self) -> &[u8] {
        &self.prefix
    }

    /// Returns what every key starts with: the prefix, and any hash tag.
    pub(crate) fn start(&self) -> Vec<u8> {
        [&self.prefix, self.tag.as_bytes()].concat()
    }

    /// Puts the node's hash tag into one of a lock's keys. The result is in three parts, which
    /// saves a copy.
    pub(super) fn tagged<'a>(&self, key: &'a [u8]) -> [&'a [u8]; 3] {
        let (prefix, rest) = key.split_at(self.prefix.len().min(key.len()));
        [prefix, self.tag.as_bytes(), rest]
    }

    /// Returns whether the keys have a hash tag, which puts them all in one slot of a cluster.
    pub(crate) fn have_one_slot(&self) -> bool {
        let start = self.start();
        let after = start.splitn(2, |byte| *byte == b'{').nth(1).unwrap_or_default();
        after.iter().position(|byte| *byte == b'}').is_some_and(|length| length > 0)
    }

    /// Returns the one key that has no expiry. It holds the counters, the witnesses and the node's
    /// papers.
    pub(crate) fn hash(&self) -> &[u8] {
        &self.hash
    }

    pub(crate) fn shares(&self, key: &LockKey) -> Vec<u8> {
        self.helper("shares:", key.name())
    }

    pub(crate) fn tombstone(&self, id: Uuid) -> Vec<u8> {
        self.helper("ended:", id.simple().encode_lower(&mut Uuid::encode_buffer()).as_bytes())
    }

    pub(super) fn queue(&self, name: &[u8]) -> Vec<u8> {
        self.helper("queue:", name)
    }

    pub(crate) fn note(&self, id: Uuid) -> Vec<u8> {
        self.helper("note:", id.simple().to_string().as_bytes())
    }

    pub(crate) fn runs(&self, name: &[u8]) -> Vec<u8> {
        self.helper("runs:", name)
    }

    /// Returns the channel on which a client's waiters are woken.
    pub(crate) fn channel(&self, client: Uuid) -> Vec<u8> {
        self.helper("wake:", client.simple().to_string().as_bytes())
    }

    /// Makes the name of a helper key, which is any key of ours that is not a lock's own.
    fn helper(&self, role: &str, of: &[u8]) -> Vec<u8> {
        [&self.prefix, self.tag.as_bytes(), MARKER.as_bytes(), b":", role.as_bytes(), of].concat()
    }
}

impl LockKey {
    pub(crate) fn name(&self) -> &[u8] {
        &self.bytes[self.prefix_len..]
    }
}

/// A pattern for lock names, such as `report-*`.
#[derive(Clone, Copy)]
pub(crate) struct Glob<'a>(&'a [u8]);

impl Glob<'_> {
    pub(crate) fn new(pattern: &[u8]) -> Result<Glob<'_>, Invalid> {
        check_length("the pattern", pattern, LONGEST_NAME).map(|()| Glob(pattern))
    }

    /// Returns the pattern for keys that begin with `start`, which is escaped so that it matches
    /// only itself.
    fn after(self, start: &[u8]) -> Vec<u8> {
        start.iter().flat_map(|byte| [b'\\', *byte]).chain(self.0.iter().copied()).collect()
    }
}

fn check_unreserved(what: &str, bytes: &[u8]) -> Result<(), Invalid> {
    if bytes.windows(MARKER.len()).any(|part| part == MARKER.as_bytes()) {
        return Err(Invalid::new(format!(
            "{what} contains {MARKER}, which is reserved for helper keys"
        )));
    }
    Ok(())
}

/// Computes the 32-bit FNV-1a hash.
pub(super) fn fnv(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

/// Chooses a key's fencing counter from its hash, with the two halves folded together.
fn counter_of(key: &[u8]) -> u32 {
    let hash = fnv(key);
    (hash ^ (hash >> 16)) % COUNTERS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_of_counter_is_stable() {
        // The published FNV-1a values of these two are 0xe40c292c and 0xbf9cf968.
        assert_eq!(counter_of(b"a"), (0x292c ^ 0xe40c) % 4096);
        assert_eq!(counter_of(b"foobar"), (0xf968 ^ 0xbf9c) % 4096);
    }

    #[test]
    fn prefix_and_name_cannot_spell_the_marker_between_them() {
        let keys = Keys::new(b"app:__quorum".to_vec()).unwrap();
        assert!(keys.lock(b"lock__:fence").is_err());
    }
}
