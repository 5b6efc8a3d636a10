//! What callers ask of a node, and what it answers.

use std::sync::Arc;
use std::time::Duration;

use super::claim::Claim;
use super::fault::Fault;
use crate::clock::Moment;

/// What to do with a claim.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Acquire {
        lease: Duration,
        proposal: u64,
    },
    /// Raises the fencing counter, where the key is still ours.
    Record {
        token: u64,
    },
    /// `retakes` lets a node that has lost the key take it again.
    Extend {
        lease: Duration,
        retakes: bool,
    },
    /// Deletes the key, or lets it expire at `not_before` if that is still to come. It ends the claim's place too.
    Release {
        not_before: Option<Moment>,
    },
    /// Undoes an acquire, and keeps the claim's place.
    StepBack,
}

/// One operation, shared by the lanes of all nodes.
pub(crate) struct Request {
    pub(crate) claim: Arc<Claim>,
    pub(crate) op: Op,
    /// Where the answers go, if anyone waits for them.
    pub(crate) ballot: Option<Arc<dyn Ballot>>,
}

impl Request {
    /// A release of whatever an acquire took, which nobody waits for.
    pub(crate) fn undo(claim: Arc<Claim>) -> Arc<Request> {
        Arc::new(Request { claim, op: Op::Release { not_before: None }, ballot: None })
    }

    pub(super) fn is_release(&self) -> bool {
        matches!(self.op, Op::Release { .. } | Op::StepBack)
    }

    pub(super) fn answer(&self, node: usize, vote: Vote) {
        if let Some(ballot) = &self.ballot {
            ballot.cast(node, vote);
        }
    }
}

/// Collects the votes on a request. It must not block. Only a node's first vote counts.
pub(crate) trait Ballot: Send + Sync {
    fn cast(&self, node: usize, vote: Vote);
}

#[derive(Debug)]
pub(crate) struct Vote {
    pub(crate) answer: Answer,
    /// Since when the node may have forgotten locks, if the restart policy cares.
    pub(crate) restarted: Option<Moment>,
}

impl From<Fault> for Vote {
    fn from(fault: Fault) -> Vote {
        Vote { answer: Answer::Failed(fault), restarted: None }
    }
}

#[derive(Debug)]
pub(crate) enum Answer {
    /// The lock is ours. This is the fencing counter, or 0 if that was below the proposal.
    Granted(u64),
    Refused(Refusal),
    /// The key was ours; or, to a probe, the node is up.
    Kept,
    /// The node had no key, and now has ours.
    Retaken,
    /// The key is not ours.
    Gone,
    /// Someone has forced a release.
    Revoked,
    Failed(Fault),
}

/// What stood in an acquire's way.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    /// `None` if the lock is free, and kept for a waiter.
    pub(crate) key: Option<Occupant>,
    pub(crate) last_ticket: u64,
    /// How many waiters are ahead.
    pub(crate) rank: u32,
    /// When the holder or the place ahead expires.
    pub(crate) look_again: Duration,
    /// A semaphore's taken slots, if another slot would have been granted.
    pub(crate) taken: Option<Vec<u16>>,
}

/// A lock's key, as a node has it.
#[derive(Clone, Debug)]
pub(crate) struct Occupant {
    pub(crate) key_type: String,
    /// Empty for a foreign key, whose value may be anything.
    pub(crate) value: Vec<u8>,
    pub(crate) expires_in: Option<Duration>,
}

impl Occupant {
    pub(super) fn new(key_type: String, value: Vec<u8>, pttl: i64) -> Option<Occupant> {
        let expires_in = u64::try_from(pttl).ok().map(Duration::from_millis);
        (key_type != "none").then_some(Occupant { key_type, value, expires_in })
    }
}
