//! The field `stamp` of a node's hash. It is stored data: see `docs/keys.md` before a change.

use std::time::Duration;

use uuid::Uuid;

use super::lists::ListId;

/// The text that identifies a node's data. It comes with every vote, and a new id in it means that
/// the earlier data was lost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp(pub(crate) Vec<u8>);

/// Two ids are *related* if they start with this many equal digits. That marks them as one node's
/// ids from before and after a failover.
const SHARED_DIGITS: usize = 16;

/// Makes the id of a new stamp from `random`. If `earlier` is given, the two ids are related.
pub(crate) fn new_id(random: Uuid, earlier: Option<&str>) -> String {
    let shared = earlier.and_then(|id| id.get(..SHARED_DIGITS)).unwrap_or_default();
    [shared, &random.simple().to_string()[shared.len()..]].concat()
}

/// Returns whether two ids are the same, or are known to belong to one node before and after a
/// failover.
pub(crate) fn are_related(one: &str, other: &str) -> bool {
    one.bytes().take(SHARED_DIGITS).eq(other.bytes().take(SHARED_DIGITS))
}

impl Stamp {
    /// Returns the stamp's id, and when it was written on the node's clock.
    pub(super) fn parts(&self) -> Option<(&str, Duration)> {
        let words: Vec<_> = str::from_utf8(&self.0).ok()?.split(' ').collect();
        let [id, since, _, ..] = words[..] else { return None };
        let is_id = (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_id {
            return None;
        }
        Some((id, Duration::from_millis(since.parse().ok()?)))
    }

    pub(crate) fn id(&self) -> Option<&str> {
        self.parts().map(|(id, _)| id)
    }

    /// Returns the lists of nodes under which this node grants nothing, because they conflict with
    /// another.
    pub(crate) fn replaced_lists(&self) -> Vec<ListId> {
        let words = str::from_utf8(&self.0).unwrap_or_default().split(' ');
        words.filter_map(|word| ListId::parse(word.strip_prefix('!')?)).collect()
    }

    /// Returns when a list that was in use was last replaced, on the node's clock.
    pub(crate) fn last_replaced(&self) -> Option<Duration> {
        str::from_utf8(&self.0).ok()?.split(' ').nth(2)?.parse().ok().map(Duration::from_millis)
    }

    pub(crate) fn written(&self) -> Option<Duration> {
        self.parts().map(|(_, written)| written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_id_is_related_only_to_the_one_that_it_is_made_from() {
        let [first, second] = [1, 2].map(|digit| Uuid::from_bytes([digit; 16]));
        let earlier = new_id(first, None);
        let later = new_id(second, Some(&earlier));
        assert!(later != earlier && later.len() == 32);
        assert!(are_related(&earlier, &later));
        assert!(!are_related(&earlier, &new_id(second, None)));
    }
}
