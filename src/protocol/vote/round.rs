//! The votes on one request: lanes cast them, and the caller waits for enough of them.

use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use super::fencing::{StoredTokens, WILD};
use super::set::NodeSet;
use super::tally::Tally;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::page::Page;
use crate::format::remarks::Ending;
use crate::format::reply::{Answer, Contents, Refusal};
use crate::moment::Moment;
use crate::protocol::node::trust::data::{DataState, Fill, QuarantineRule};
use crate::protocol::time::{Time, until};
use crate::sync::lock;

/// Says whether a tally has all the votes that the caller is waiting for.
pub(crate) type Enough = fn(&Tally) -> bool;

/// Where the votes on one request gather.
pub(crate) struct Round {
    rule: QuarantineRule,
    state: Mutex<RoundState>,
}

struct RoundState {
    votes: Votes,
    /// What the caller is waiting for, and how to wake it.
    awaited: Option<(Enough, Waker)>,
}

/// What the nodes have said. The tally has who said yes or no, and the rest has the details.
#[derive(Clone, Debug)]
pub(crate) struct Votes {
    pub(crate) tally: Tally,
    pub(crate) stored_tokens: StoredTokens,
    pub(crate) refusals: Vec<Refusal>,
    /// The nodes that refused because a waiter is ahead.
    pub(crate) behind: NodeSet,
    /// How the lock ended, if a node has its tombstone.
    pub(crate) ended: Option<Ending>,
    /// The answers to `Op::Inspect`, by node.
    pub(crate) seen: Vec<(usize, Contents)>,
    /// The answers to `Op::ReadRuns` or `Op::Counters`: the node, its text, and how long it keeps
    /// that.
    pub(crate) stored: Vec<(usize, Vec<u8>, Duration)>,
    /// The answer to `Op::Scan`.
    pub(crate) page: Option<Page>,
    /// The nodes that have granted from a [wild](WILD) counter.
    wild: NodeSet,
    /// The `maxmemory-policy` of a node that may evict any key.
    pub(crate) eviction_policy: Option<Arc<str>>,
    /// Why each node that has failed or is in quarantine does not count.
    pub(crate) faults: Vec<(usize, Fault)>,
}

impl Round {
    pub(crate) fn new(tally: Tally, rule: QuarantineRule) -> Arc<Round> {
        let votes = Votes {
            tally,
            stored_tokens: StoredTokens::default(),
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
        Arc::new(Round { rule, state: Mutex::new(RoundState { votes, awaited: None }) })
    }

    /// Returns a copy of the votes so far.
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
        state.awaited = if has_enough { None } else { Some((enough, waker.clone())) };
        has_enough
    }

    /// Returns the votes once they are `enough`, or as they are at `deadline`.
    pub(crate) async fn wait(&self, time: &dyn Time, enough: Enough, deadline: Moment) -> Votes {
        until(time, deadline, |waker| self.has(enough, waker)).await;
        self.votes()
    }

    /// Counts a node's answer, unless it has voted already. `data` says what it may have forgotten.
    pub(crate) fn cast(&self, node: usize, answer: Answer, data: Option<&DataState>) {
        self.change(|votes| {
            if votes.tally.pending().contains(node) {
                votes.note_data(node, data, self.rule);
                votes.count(node, answer);
            }
        });
    }

    /// Counts the grant of a parked acquire. It comes over the subscription, so it may be heard
    /// before or after the refusal that parked the acquire.
    pub(crate) fn cast_late_grant(&self, node: usize, token: u64, data: Option<&DataState>) {
        self.change(|votes| {
            votes.note_data(node, data, self.rule);
            if token < WILD {
                votes.tally.granted_late.insert(node);
                votes.stored_tokens.add(node, token);
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut Votes)) {
        let mut state = lock(&self.state);
        let RoundState { votes, awaited } = &mut *state;
        change(votes);
        let satisfied = awaited.take_if(|(enough, _)| enough(&votes.tally));
        drop(state);
        if let Some((_, waker)) = satisfied {
            waker.wake();
        }
    }
}

impl Votes {
    /// Returns a node's objection that another client's list of nodes may conflict with ours. A
    /// single objection stops a win, even against a majority. One that will last is preferred.
    pub(crate) fn objection(&self) -> Option<&(usize, Fault)> {
        let objections =
            self.faults.iter().filter(|(_, fault)| fault.kind == NodeErrorKind::OtherList);
        objections.max_by_key(|(_, fault)| fault.is_lasting())
    }

    /// Notes what the node may have forgotten, which decides what its vote counts for.
    fn note_data(&mut self, node: usize, data: Option<&DataState>, rule: QuarantineRule) {
        let Some(data) = data else { return };
        if let Some(fault) = rule.fault(data)
            && !self.tally.quarantined.contains(node)
        {
            self.tally.quarantined.insert(node);
            self.faults.push((node, fault));
        }
        if data.fill != Fill::Filled {
            self.tally.unfilled.insert(node);
        }
        if let Some(policy) = &data.evicts_anything_by {
            self.tally.evicting.insert(node);
            self.eviction_policy = Some(Arc::clone(policy));
        }
    }

    /// Counts a grant from a wild counter as a failure, unless a majority has such counters.
    fn count_wild(&mut self, node: usize, token: u64) {
        self.wild.insert(node);
        if self.tally.is_majority(self.wild) {
            self.tally.yes = self.tally.yes | self.wild;
            self.tally.failed = self.tally.failed - self.wild;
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
                self.stored_tokens.add(node, token);
                self.count_wild(node, token);
            }
            Answer::Granted(token) => {
                tally.yes.insert(node);
                self.stored_tokens.add(node, token);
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
                tally.tombstoned.insert(node);
                self.ended = Some(Ending::Forced(reason.into()));
            }
            Answer::Released => {
                tally.no.insert(node);
                tally.tombstoned.insert(node);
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
