//! The votes on one request: lanes cast them, and the caller waits for enough of them.

use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use super::fencing::{Readings, WILD};
use super::set::NodeSet;
use super::tally::Tally;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::page::Page;
use crate::format::remarks::Ending;
use crate::format::reply::{Answer, Contents, Refusal};
use crate::moment::Moment;
use crate::protocol::node::memory::{Fill, Horizon, Memory};
use crate::protocol::time::{Awaited, Time, until};
use crate::sync::lock;

/// Says whether a tally is all that a waiter needs.
pub(crate) type Enough = fn(&Tally) -> bool;

pub(crate) struct Round {
    horizon: Horizon,
    state: Mutex<State>,
}

struct State {
    votes: Votes,
    waiter: Option<(Enough, Waker)>,
}

/// What the nodes have said.
#[derive(Clone, Debug)]
pub(crate) struct Votes {
    pub(crate) tally: Tally,
    pub(crate) readings: Readings,
    pub(crate) refusals: Vec<Refusal>,
    /// The nodes that refused because a waiter is ahead.
    pub(crate) behind: NodeSet,
    /// What any tombstone said.
    pub(crate) ended: Option<Ending>,
    /// What each node that was asked to read had.
    pub(crate) seen: Vec<(usize, Contents)>,
    pub(crate) stored: Vec<(usize, Vec<u8>, Duration)>,
    pub(crate) page: Option<Page>,
    /// The nodes that have granted from a [wild](WILD) counter.
    wild: NodeSet,
    /// The policy of a node that may evict any key.
    pub(crate) eviction_policy: Option<Arc<str>>,
    /// Why each failed or suspect node does not count.
    pub(crate) faults: Vec<(usize, Fault)>,
}

impl Round {
    pub(crate) fn new(tally: Tally, horizon: Horizon) -> Round {
        let votes = Votes {
            tally,
            readings: Readings::default(),
            refusals: Vec::new(),
            behind: NodeSet::default(),
            ended: None,
            seen: Vec::new(),
            stored: Vec::new(),
            page: None,
            wild: NodeSet::default(),
            eviction_policy: None,
            faults: Vec::new(),
        };
        Round { horizon, state: Mutex::new(State { votes, waiter: None }) }
    }

    /// The votes so far.
    pub(crate) fn votes(&self) -> Votes {
        lock(&self.state).votes.clone()
    }

    pub(crate) fn tally(&self) -> Tally {
        lock(&self.state).votes.tally
    }

    /// Leaves these nodes out of the vote.
    pub(crate) fn skip(&self, nodes: NodeSet) {
        lock(&self.state).votes.tally.unasked = nodes;
    }

    /// Whether the votes are `enough`. If not, the vote that makes them so wakes `waker`.
    pub(crate) fn has(&self, enough: Enough, waker: &Waker) -> bool {
        let mut state = lock(&self.state);
        let has_enough = enough(&state.votes.tally);
        state.waiter = (!has_enough).then(|| (enough, waker.clone()));
        has_enough
    }

    /// The votes, once they are `enough` or it is `deadline`.
    pub(crate) async fn wait(&self, time: &dyn Time, enough: Enough, deadline: Moment) -> Votes {
        until(time, deadline, Awaited::Reply, |waker| self.has(enough, waker)).await;
        self.votes()
    }

    /// Only a node's first vote counts.
    pub(crate) fn cast(&self, node: usize, answer: Answer, memory: Option<&Memory>) {
        self.change(|votes| {
            if votes.tally.pending().contains(node) {
                votes.doubt(node, memory, self.horizon);
                votes.count(node, answer);
            }
        });
    }

    /// The grant of a parked acquire, which may be heard before or after the refusal that parked it.
    pub(crate) fn cast_late(&self, node: usize, token: u64, memory: Option<&Memory>) {
        self.change(|votes| {
            votes.doubt(node, memory, self.horizon);
            if token < WILD {
                votes.tally.ran.insert(node);
                votes.readings.add(node, token);
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut Votes)) {
        let mut state = lock(&self.state);
        let State { votes, waiter } = &mut *state;
        change(votes);
        let waiter = waiter.take_if(|(enough, _)| enough(&votes.tally));
        drop(state);
        if let Some((_, waker)) = waiter {
            waker.wake();
        }
    }
}

impl Votes {
    /// A node's word that our list of nodes may be at odds with another. No majority outweighs that.
    pub(crate) fn dispute(&self) -> Option<&(usize, Fault)> {
        let disputes =
            self.faults.iter().filter(|(_, fault)| fault.kind == NodeErrorKind::OtherList);
        disputes.max_by_key(|(_, fault)| fault.is_lasting())
    }

    fn doubt(&mut self, node: usize, memory: Option<&Memory>, horizon: Horizon) {
        let Some(memory) = memory else { return };
        if let Some(fault) = horizon.doubt(memory).filter(|_| !self.tally.suspect.contains(node)) {
            self.tally.suspect.insert(node);
            self.faults.push((node, fault));
        }
        if memory.fill != Fill::Filled {
            self.tally.unfilled.insert(node);
        }
        if let Some(policy) = &memory.evicts_anything_by {
            self.tally.evicting.insert(node);
            self.eviction_policy = Some(Arc::clone(policy));
        }
    }

    /// A grant from a wild counter is a failure, unless a majority has such counters.
    fn count_wild(&mut self, node: usize, token: u64) {
        self.wild.insert(node);
        if self.tally.is_majority(self.wild) {
            (self.tally.yes, self.tally.failed) =
                (self.tally.yes | self.wild, self.tally.failed - self.wild);
            self.faults.retain(|(node, fault)| !self.wild.contains(*node) || !fault.is_lasting());
        } else {
            let message = format!(
                "its fencing counter for this name has jumped to {token}, which is damage: `qlock doctor` \
                 names the field to delete"
            );
            self.tally.failed.insert(node);
            self.faults.push((node, Fault::new(NodeErrorKind::Unsuitable, message)));
        }
    }

    fn count(&mut self, node: usize, answer: Answer) {
        let tally = &mut self.tally;
        match answer {
            Answer::Granted(token @ WILD..) => {
                self.readings.add(node, token);
                self.count_wild(node, token);
            }
            Answer::Granted(token) => {
                tally.yes.insert(node);
                self.readings.add(node, token);
            }
            Answer::Kept => tally.yes.insert(node),
            Answer::Retaken => {
                tally.yes.insert(node);
                tally.retaken.insert(node);
            }
            Answer::Refused(refusal) => {
                tally.no.insert(node);
                if refusal.is_parked {
                    tally.parked.insert(node);
                }
                if refusal.rank > 0 {
                    self.behind.insert(node);
                }
                self.refusals.push(*refusal);
            }
            Answer::Gone => tally.no.insert(node),
            Answer::Revoked(reason) => {
                tally.no.insert(node);
                tally.buried.insert(node);
                self.ended = Some(Ending::Forced(reason.into()));
            }
            Answer::Released => {
                tally.no.insert(node);
                tally.buried.insert(node);
                self.ended.get_or_insert(Ending::Released);
            }
            Answer::Seen(contents) => {
                tally.yes.insert(node);
                self.seen.push((node, *contents));
            }
            Answer::Stored(stored) => {
                tally.yes.insert(node);
                self.stored.push((node, stored.0, stored.1));
            }
            Answer::Page(page) => {
                tally.yes.insert(node);
                self.page = Some(*page);
            }
            Answer::Failed(fault) => {
                tally.failed.insert(node);
                self.faults.push((node, fault));
            }
        }
    }
}
