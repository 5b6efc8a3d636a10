//! What to make of a round that did not win.

use std::time::Duration;

use super::holder::in_the_way;
use super::slots::Offer;
use crate::format::fault::NodeErrorKind;
use crate::format::holder::{Holder, Occupant};
use crate::format::target::{Mode, Target};
use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::round::Votes;
use crate::protocol::vote::set::NodeSet;

pub(super) struct Miss {
    pub(super) error: Error,
    /// What the refusals said, if a majority answered.
    pub(super) busy: Option<Busy>,
    pub(super) redo: Redo,
}

/// What a waiter needs to know of a lock that was refused.
#[derive(Clone, Debug, Default)]
pub(super) struct Busy {
    pub(super) last_ticket: u64,
    /// How many waiters are ahead.
    pub(super) rank: u32,
    /// When the holder or the place ahead first expires on a node.
    pub(super) look_again: Duration,
    /// Whether a key is another program's, whose release wakes nobody.
    pub(super) is_foreign: bool,
    pub(super) refused: NodeSet,
    /// The holder that most refusals named.
    pub(super) obstacle: Option<Obstacle>,
    /// Whether that holder has a majority.
    pub(super) is_held: bool,
    /// Whether a waiter is ahead on so many nodes that we cannot win.
    pub(super) is_behind: bool,
    /// False if a node that was still silent could have made it a win.
    pub(super) is_decided: bool,
}

/// A key's value and the sum of its shares, which tell one holder from another.
pub(super) type Obstacle = (Vec<u8>, u64);

/// Whether another round might win at once, without any holder leaving.
pub(super) enum Redo {
    No,
    /// Closed connections cost the majority.
    Now,
    /// A node is passing from one list of nodes to another.
    Relisted,
    /// Other slots of the semaphore look free.
    Slots(Offer),
}

impl From<Error> for Box<Miss> {
    fn from(error: Error) -> Box<Miss> {
        Box::new(Miss { error, busy: None, redo: Redo::No })
    }
}

impl Miss {
    pub(super) fn new(
        quorum: &Quorum,
        target: &Target,
        lease: Duration,
        start: Moment,
        votes: &Votes,
    ) -> Miss {
        if let Some((node, fault)) = votes.dispute() {
            let what = format!("cannot lock {target} on {}: {fault}", quorum.nodes[*node].name);
            let error = match fault.is_lasting() {
                true => Error::config(what),
                false => Error::unavailable(what, Vec::new(), false),
            };
            return Miss { error, busy: None, redo: Redo::Relisted };
        }
        let (error, busy) = if votes.tally.is_split() && !votes.refusals.is_empty() {
            refused(quorum, target, votes)
        } else if quorum.host.now() >= quorum.settings.drift.valid_until(start, lease) {
            let what =
                format!("cannot lock {target}: the nodes took longer than its lease of {lease:?}");
            (Error::unavailable(what, quorum.causes(votes), false), None)
        } else {
            (quorum.unavailable(&format!("cannot lock {target}"), quorum.causes(votes)), None)
        };
        let was_disconnected =
            votes.faults.iter().any(|(_, fault)| fault.kind == NodeErrorKind::Disconnected);
        let redo = if was_disconnected && votes.tally.can_spare(votes.tally.no) {
            Redo::Now
        } else {
            busy.as_ref().and_then(|_| Offer::of(target.mode, votes)).map_or(Redo::No, Redo::Slots)
        };
        Miss { error, busy, redo }
    }
}

/// Whether one holder has a majority, or waiters come first.
pub(super) fn shows_it_is_taken(votes: &Votes) -> bool {
    is_behind(votes) || commonest(votes).is_some_and(|(count, ..)| count >= votes.tally.majority())
}

fn is_behind(votes: &Votes) -> bool {
    let tally = &votes.tally;
    !votes.behind.is_empty()
        && !tally.carries((tally.yes | tally.no | tally.pending()) - votes.behind)
}

/// The key that most refusals named: how many did, the key, and the sum of its shares.
fn commonest(votes: &Votes) -> Option<(usize, &Occupant, u64)> {
    let keys = || {
        votes
            .refusals
            .iter()
            .filter_map(|refusal| Some((refusal.key.as_ref()?, refusal.sum_of_shares)))
    };
    let count = |key: &Occupant, sum| {
        keys().filter(|other| (&other.0.value, other.1) == (&key.value, sum)).count()
    };
    keys()
        .map(|(key, sum)| (count(key, sum), key, sum))
        .max_by_key(|(count, key, sum)| (*count, &key.value, *sum))
}

fn refused(quorum: &Quorum, target: &Target, votes: &Votes) -> (Error, Option<Busy>) {
    let (refusals, commonest) = (votes.refusals.iter(), commonest(votes));
    let holder = commonest.map(|(_, key, _)| Holder::of_key(key));
    if let (Mode::Permit(ours), Some(Mode::Permit(theirs))) =
        (target.mode, holder.as_ref().map(Holder::mode))
        && ours != theirs
    {
        let message = format!(
            "semaphore {target} is in use with {theirs} permits, and not {ours}: all its users must \
             agree. To change the size, give every user the new one, which works once the last holder \
             of the old size has released. Do not force a release, because its holders may still be at work"
        );
        return (Error::config(message), None);
    }
    let busy = Busy {
        last_ticket: refusals.clone().map(|refusal| refusal.last_ticket).max().unwrap_or(0),
        rank: refusals.clone().map(|refusal| refusal.rank).min().unwrap_or(0),
        look_again: refusals.clone().map(|refusal| refusal.look_again).min().unwrap_or_default(),
        is_foreign: refusals.flat_map(|refusal| &refusal.key).any(|key| key.value.is_empty()),
        refused: votes.tally.no,
        obstacle: commonest.map(|(_, key, sum)| (key.value.clone(), sum)),
        is_held: commonest.is_some_and(|(count, ..)| quorum.is_majority(count)),
        is_behind: is_behind(votes),
        is_decided: votes.tally.is_decided(),
    };
    let causes = quorum.node_errors(votes.faults.iter().cloned());
    (Error::busy(target.to_string(), in_the_way(votes), causes), Some(busy))
}
