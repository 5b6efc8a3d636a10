//! What callers ask of a node, and what it answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use uuid::Uuid;

use super::fault::Fault;
use super::set::{MOST_NODES, NodeSet};
use crate::clock::{self, Moment};
use crate::keys::LockKey;

/// One round's claim on a lock, from its acquire to its release, and what each node may know of it.
#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) id: Uuid,
    pub(crate) key: Arc<LockKey>,
    pub(crate) value: String,
    /// The nodes that were sent something that can create the key, and [`ENDED`].
    /// They share one word, so that no node joins unseen while the claim ends.
    reached: AtomicU16,
    /// The nodes that were sent an undo. It may run at any later time, so they never vote again.
    undone: AtomicU16,
    /// The nodes that never answered an extend. It may run at any later time, so they get a tombstone.
    doubtful: AtomicU16,
    longest_lease_ms: AtomicU64,
}

const ENDED: u16 = 1 << MOST_NODES;

impl Claim {
    pub(crate) fn new(id: Uuid, key: Arc<LockKey>, value: String) -> Claim {
        Claim {
            id,
            key,
            value,
            reached: AtomicU16::new(0),
            undone: AtomicU16::new(0),
            doubtful: AtomicU16::new(0),
            longest_lease_ms: AtomicU64::new(0),
        }
    }

    /// Notes that `node` is about to be sent a lease. False if the claim has ended: send nothing.
    pub(super) fn reach(&self, node: usize, lease: Duration) -> bool {
        self.longest_lease_ms.fetch_max(clock::millis(lease), SeqCst);
        let add = |bits| (bits & ENDED == 0).then_some(bits | NodeSet::only(node).0);
        self.reached.fetch_update(SeqCst, SeqCst, add).is_ok()
    }

    /// Stops the claim from spreading, and returns the nodes that may have its key.
    pub(crate) fn end(&self) -> NodeSet {
        NodeSet(self.reached.fetch_or(ENDED, SeqCst) & !ENDED)
    }

    pub(super) fn longest_lease(&self) -> Duration {
        Duration::from_millis(self.longest_lease_ms.load(SeqCst))
    }

    pub(super) fn mark_undone(&self, node: usize) {
        self.undone.fetch_or(NodeSet::only(node).0, SeqCst);
    }

    pub(super) fn is_undone(&self, node: usize) -> bool {
        NodeSet(self.undone.load(SeqCst)).contains(node)
    }

    pub(super) fn mark_doubtful(&self, node: usize) {
        self.doubtful.fetch_or(NodeSet::only(node).0, SeqCst);
    }

    pub(super) fn is_doubtful(&self, node: usize) -> bool {
        NodeSet(self.doubtful.load(SeqCst)).contains(node)
    }
}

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
    Extend {
        lease: Duration,
    },
    /// Deletes the key, or lets it expire at `not_before` if that is still to come.
    Release {
        not_before: Option<Moment>,
    },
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
        matches!(self.op, Op::Release { .. })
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
    /// The lock is ours, and the fencing counter had this value.
    Granted(u64),
    Refused(Refusal),
    /// The key was ours; or, to a probe, the node is up.
    Kept,
    /// The node had no key, and now has ours.
    Retaken,
    /// The key is not ours.
    Gone,
    Failed(Fault),
}

/// The key that stood in an acquire's way.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) key_type: String,
    /// Empty for a foreign key, whose value may be anything.
    pub(crate) value: Vec<u8>,
    pub(crate) expires_in: Option<Duration>,
}
