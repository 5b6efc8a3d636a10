//! What the refusals of one round tell a waiter, taken together.

use std::time::Duration;

use crate::format::holder::StoredKey;
use crate::protocol::vote::round::Votes;
use crate::protocol::vote::set::NodeSet;

/// A summary of the refusals of one acquire.
#[derive(Clone, Debug, Default)]
pub(crate) struct Refusals {
    /// The nodes that refused.
    pub(crate) nodes: NodeSet,
    /// The highest ticket in any of their queues.
    pub(crate) last_ticket: u64,
    /// How many waiters are ahead of us, on the node that has the fewest.
    pub(crate) rank: u32,
    /// How long it is until the holder, or the place ahead of us, first expires on a node.
    pub(crate) look_again: Duration,
    /// Whether a key is another program's, whose release wakes nobody.
    pub(crate) is_foreign: bool,
    /// The holder that most refusals named.
    pub(crate) holder: Option<HolderId>,
    /// Whether that holder has a majority.
    pub(crate) is_held: bool,
    /// Whether a waiter is ahead on so many nodes that we cannot win.
    pub(crate) is_behind: bool,
    /// Whether the round would have failed however the silent nodes had voted.
    pub(crate) is_decided: bool,
}

/// A key's value and the sum of its shares, which together tell one holder from another.
pub(crate) type HolderId = (Vec<u8>, u64);

impl Refusals {
    pub(crate) fn of(votes: &Votes) -> Refusals {
        let (each, commonest) = (|| votes.refusals.iter(), commonest_key(votes));
        Refusals {
            nodes: votes.tally.no,
            last_ticket: each().map(|refusal| refusal.last_ticket).max().unwrap_or(0),
            rank: each().map(|refusal| refusal.rank).min().unwrap_or(0),
            look_again: each().map(|refusal| refusal.look_again).min().unwrap_or_default(),
            is_foreign: each().flat_map(|refusal| &refusal.key).any(|key| key.value.is_empty()),
            holder: commonest.map(|(_, key, sum)| (key.value.clone(), sum)),
            is_held: is_held(votes),
            is_behind: is_behind(votes),
            is_decided: votes.tally.is_decided(),
        }
    }
}

/// Whether a majority has refused us for one and the same holder.
pub(super) fn is_held(votes: &Votes) -> bool {
    commonest_key(votes).is_some_and(|(count, ..)| count >= votes.tally.majority())
}

/// Whether a waiter is ahead on so many nodes that we cannot win.
pub(super) fn is_behind(votes: &Votes) -> bool {
    let tally = &votes.tally;
    !votes.behind.is_empty()
        && !tally.can_hold((tally.yes | tally.no | tally.pending()) - votes.behind)
}

/// Finds the key that most refusals named. Returns how many did, the key, and the sum of its shares.
pub(crate) fn commonest_key(votes: &Votes) -> Option<(usize, &StoredKey, u64)> {
    let keys = || {
        let refusals = votes.refusals.iter();
        refusals.filter_map(|refusal| Some((refusal.key.as_ref()?, refusal.sum_of_shares)))
    };
    let count = |key: &StoredKey, sum| {
        keys().filter(|(other, other_sum)| other.value == key.value && *other_sum == sum).count()
    };
    keys()
        .map(|(key, sum)| (count(key, sum), key, sum))
        .max_by_key(|(count, key, sum)| (*count, &key.value, *sum))
}
