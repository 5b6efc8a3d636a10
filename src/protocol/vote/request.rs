//! What callers ask of a node.

use std::sync::Arc;
use std::time::Duration;

use super::claim::Claim;
use super::round::Round;
use crate::format::fault::Fault;
use crate::format::reply::Answer;
use crate::moment::Moment;
use crate::protocol::node::memory::Memory;

/// What a lane is handed.
pub(crate) enum Message {
    Request(Arc<Request>),
    /// Asks the lane to hear from the node, whose stamp and clock that shows, and to say how that went.
    Probe(Arc<Round>),
    /// Asks the lane to declare the node new, and to say how that went.
    Init(Arc<Round>),
    /// Asks the lane to look at its backlog, and at whether it should end.
    Wake,
}

/// What to do with a claim.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    /// With `sums_shares`, a semaphore's refusal tells one set of holders from another. A node that
    /// refuses it may keep it for `park`, and run it if its turn comes.
    Acquire { lease: Duration, proposal: u64, sums_shares: bool, park: Option<Duration> },
    /// Raises the fencing counter, where the key is still ours.
    Record { token: u64 },
    /// Until `retakes_until`, a node that has lost the key may take it again. It writes `note` too.
    Extend { lease: Duration, retakes_until: Option<Moment>, note: Option<Arc<str>> },
    /// Deletes the key, or lets it expire at `not_before` if that is still to come: if it `spreads`,
    /// also on a node that lacks the key. It ends the claim's place too.
    /// With `is_everywhere`, the holder is giving the lock up, and this is not the undo on one node.
    Release { not_before: Option<Moment>, spreads: bool, is_everywhere: bool },
    /// Undoes an acquire, and keeps the claim's place if it has one.
    StepBack,
    /// Forbids the claim's renewal for as long as it has the key.
    Revoke { reason: Arc<str> },
    /// Reads who holds the name, and who waits.
    Inspect,
    /// Reads the name's record of runs. One from an earlier release has no end from then on, unless
    /// the caller `is_bounded` by a `keep`.
    ReadRuns { is_bounded: bool },
    /// Merges lines into that record, and keeps it until then at least. A time that is over a century
    /// away is no end at all.
    WriteRuns { lines: Arc<str>, until: Moment },
    /// Raises these counters, and with `reads` reads them all.
    Counters { raised: Arc<str>, reads: bool },
    /// Reads a page of the node's hash, without the locks whose lease is this long or shorter.
    Scan { cursor: Arc<str>, longest_left_out: Duration },
    /// Gives a node that is being filled the claim's lock, until then at least.
    CopyLock { until: Moment },
    /// Gives it the claim's tombstone, as another node's witness has that.
    CopyTombstone { witness: Arc<str>, until: Moment },
    /// Writes down how far it has been filled.
    NoteProgress { state: Arc<str> },
}

impl Op {
    /// Gives back whatever an acquire took.
    pub(crate) const UNDO: Op =
        Op::Release { not_before: None, spreads: false, is_everywhere: false };
}

/// One operation, shared by the lanes of all nodes.
pub(crate) struct Request {
    pub(crate) claim: Arc<Claim>,
    pub(crate) op: Op,
    /// Where the votes go, if anyone waits for them.
    pub(crate) round: Option<Arc<Round>>,
}

impl Request {
    pub(crate) fn is_release(&self) -> bool {
        matches!(self.op, Op::Release { .. } | Op::StepBack)
    }

    /// Whether a node that misses it is to get it later.
    pub(crate) fn is_owed(&self) -> bool {
        self.is_release() || matches!(self.op, Op::WriteRuns { .. })
    }

    pub(crate) fn is_acquire(&self) -> bool {
        matches!(self.op, Op::Acquire { .. })
    }

    pub(crate) fn answer(&self, node: usize, answer: Answer, memory: Option<&Memory>) {
        if let Some(round) = &self.round {
            round.cast(node, answer, memory);
        }
    }

    /// Tells a release that waits for this that the node's lane has written it, or never will.
    pub(crate) fn note_written(&self, node: usize) {
        if matches!(self.op, Op::Release { .. }) && self.round.is_some() {
            self.claim.release_written.note(node);
        }
    }

    pub(crate) fn fail(&self, node: usize, fault: Fault) {
        self.note_written(node);
        self.answer(node, Answer::Failed(fault), None);
    }
}
