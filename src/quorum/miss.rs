//! What to make of a round that did not win.

use std::time::Duration;

use super::round::Votes;
use super::tally::Acquired;
use super::{Bid, Quorum, STRAGGLERS};
use crate::clock::Moment;
use crate::error::Error;
use crate::holder::Holder;
use crate::node::{NodeErrorKind, NodeSet, Refusal};
use crate::target::Mode;

/// An attempt that failed.
pub(crate) struct Denied {
    pub(crate) error: Error,
    /// What the refusals said, if the lock is busy.
    pub(crate) outlook: Option<Outlook>,
}

/// What a waiter needs to know of a busy lock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outlook {
    pub(crate) last_ticket: u64,
    /// How many waiters are ahead.
    pub(crate) rank: u32,
    /// When the holder or the place ahead first expires on a node.
    pub(crate) look_again: Duration,
    /// Whether a key is another program's, whose release wakes nobody.
    pub(crate) is_foreign: bool,
    pub(crate) refused: NodeSet,
}

pub(super) struct Miss {
    pub(super) denied: Denied,
    pub(super) redo: Redo,
    /// The nodes that are known to have taken nothing.
    pub(super) refused: NodeSet,
}

/// Whether another round might win without any holder leaving.
pub(super) enum Redo {
    No,
    /// Closed connections cost the majority.
    Now,
    /// Contenders may have split the nodes between them. This is how long the round took.
    Split(Duration),
    /// These slots of the semaphore look free.
    Slots(Vec<u16>),
}

impl From<Error> for Denied {
    fn from(error: Error) -> Denied {
        Denied { error, outlook: None }
    }
}

impl Quorum {
    pub(super) fn miss(&self, bid: &Bid<'_>, votes: &Votes, start: Moment) -> Box<Miss> {
        let tally = votes.tally.closed();
        let was_disconnected =
            !votes.nodes_where(|fault| fault.kind == NodeErrorKind::Disconnected).is_empty();
        let (denied, redo) =
            if tally.acquired() == Some(Acquired::Busy) && !votes.refusals.is_empty() {
                self.busy(bid, votes, start)
            } else if self.drift.valid_until(start, bid.lease).has_passed() {
                let what = format!(
                    "cannot lock {}: the nodes took longer than its lease of {:?}",
                    bid.target, bid.lease
                );
                (Error::unavailable(what, self.causes(votes), false).into(), Redo::No)
            } else {
                (self.unavailable(&format!("cannot lock {}", bid.target), votes).into(), Redo::No)
            };
        let redo = if was_disconnected && tally.can_spare(tally.no) { Redo::Now } else { redo };
        Box::new(Miss { denied, redo, refused: tally.no })
    }

    fn busy(&self, bid: &Bid<'_>, votes: &Votes, start: Moment) -> (Denied, Redo) {
        let refusals = &votes.refusals;
        let keys = || refusals.iter().filter_map(|refusal| refusal.key.as_ref());
        let share = |value: &[u8]| keys().filter(|other| other.value == value).count();
        let commonest = keys().max_by_key(|key| share(&key.value));
        let holder = commonest.map(Holder::of_key);

        if let (Mode::Permit(ours), Some(Mode::Permit(theirs))) =
            (bid.target.mode, holder.as_ref().map(Holder::mode))
            && ours != theirs
        {
            let name = bid.target;
            let message = format!(
                "semaphore {name} is in use with {theirs} permits, and not {ours}: all its users must agree"
            );
            return (Error::config(message).into(), Redo::No);
        }

        let outlook = Outlook {
            last_ticket: refusals.iter().map(|refusal| refusal.last_ticket).max().unwrap_or(0),
            rank: refusals.iter().map(|refusal| refusal.rank).min().unwrap_or(0),
            look_again: refusals.iter().map(|refusal| refusal.look_again).min().unwrap_or_default(),
            is_foreign: keys().any(|key| key.value.is_empty()),
            refused: votes.tally.no,
        };
        let free = self.free_slots(bid.target.mode, votes);
        let redo = if !free.is_empty() {
            Redo::Slots(free)
        } else if outlook.rank == 0
            && !self.is_majority(commonest.map_or(0, |key| share(&key.value)))
        {
            Redo::Split(Moment::now().since(start).clamp(Duration::from_millis(1), STRAGGLERS / 4))
        } else {
            Redo::No
        };
        let error = Error::busy(
            bid.target.to_string(),
            holder,
            self.node_errors(votes.faults.iter().cloned()),
        );
        (Denied { error, outlook: Some(outlook) }, redo)
    }

    /// The slots that the fewest nodes would refuse, if the other nodes could make a majority.
    fn free_slots(&self, mode: Mode, votes: &Votes) -> Vec<u16> {
        let Mode::Permit(permits) = mode else { return Vec::new() };
        let out = votes.tally.failed | (votes.tally.suspect - votes.tally.no);
        let mut against = vec![out.len(); permits.into()];
        for Refusal { taken, .. } in &votes.refusals {
            match taken {
                Some(taken) => taken.iter().for_each(|slot| {
                    against.get_mut(usize::from(*slot)).into_iter().for_each(|count| *count += 1)
                }),
                None => against.iter_mut().for_each(|count| *count += 1),
            }
        }
        let fewest = against.iter().copied().min().unwrap_or(0);
        let has_room = self.is_majority(self.nodes.len().saturating_sub(fewest))
            && fewest < out.len() + votes.refusals.len();
        (0..permits)
            .zip(against)
            .filter(|(_, count)| has_room && *count == fewest)
            .map(|(slot, _)| slot)
            .collect()
    }
}
