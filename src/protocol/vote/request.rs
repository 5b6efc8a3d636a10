//! What callers ask of a node.

use std::sync::Arc;
use std::time::Duration;

use super::claim::Claim;
use super::round::Round;
use crate::format::fault::Fault;
use crate::format::reply::Answer;
use crate::moment::Moment;
use crate::protocol::node::trust::data::DataState;

/// What is posted to a lane.
pub(crate) enum Message {
    Request(Arc<Request>),
    /// Asks the lane to get a reply from its node, which shows the node's stamp and clock.
    Probe(Arc<Round>),
    /// Asks the lane to declare its node new.
    Init(Arc<Round>),
    /// Asks the lane to look at its backlog, and at whether it should end.
    Wake,
}

/// What a node is to do with a claim. The plain lock needs only the first five.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    /// Takes the key if it is free, and stores a fencing token of `proposal` or more. With
    /// `sums_shares`, a semaphore's refusal includes a number that changes when its holders do. A
    /// node that refuses may keep the acquire for `park`, and run it if its turn comes.
    Acquire { lease: Duration, proposal: u64, sums_shares: bool, park: Option<Duration> },
    /// Raises the fencing counter to `token`, if the key is still ours.
    StoreToken { token: u64 },
    /// Keeps the key for `lease` from now, and writes `note`. Until `retakes_until`, a node that
    /// lacks the key may take it again.
    Extend { lease: Duration, retakes_until: Option<Moment>, note: Option<Arc<str>> },
    /// Deletes the key if it is ours, and ends the claim's place. If `not_before` is still to come,
    /// the key expires then instead, and with `spreads` a node that lacks it takes it.
    /// `is_everywhere` says that the holder is giving the lock up, and that this is not an undo on
    /// one node.
    Release { not_before: Option<Moment>, spreads: bool, is_everywhere: bool },
    /// Undoes an acquire, and keeps the claim's place if it has one.
    Undo,
    /// Forbids the claim's renewal for as long as it has the key.
    Revoke { reason: Arc<str> },
    /// Reads who holds the name, and who waits.
    Inspect,
    /// Reads the name's record of runs. A record in the older format has an expiry, which this
    /// removes unless the job `is_bounded` by a `keep`.
    ReadRuns { is_bounded: bool },
    /// Merges `lines` into the name's record of runs, and keeps the record at least until `until`.
    /// A time that is over a century away means for ever.
    WriteRuns { lines: Arc<str>, until: Moment },
    /// Raises the counters in `raised`. With `reads`, it also reads all counters.
    Counters { raised: Arc<str>, reads: bool },
    /// Reads a page of the node's hash, without the locks whose lease is this long or shorter.
    Scan { cursor: Arc<str>, longest_left_out: Duration },
    /// Gives the claim's lock to a node that is being healed, at least until `until`.
    CopyLock { until: Moment },
    /// Gives the claim's tombstone to a node that is being healed. `witness` is the tombstone's
    /// witness on another node.
    CopyTombstone { witness: Arc<str>, until: Moment },
    /// Writes down how far a node's healing has got.
    NoteProgress { state: Arc<str> },
}

impl Op {
    /// Undoes an acquire, and gives up the claim's place too.
    pub(crate) const WITHDRAW: Op =
        Op::Release { not_before: None, spreads: false, is_everywhere: false };
}

/// One operation on one claim. The lanes of all nodes share it.
pub(crate) struct Request {
    pub(crate) claim: Arc<Claim>,
    pub(crate) op: Op,
    /// Where the votes go, if anyone waits for them.
    pub(crate) round: Option<Arc<Round>>,
}

impl Request {
    pub(crate) fn is_release(&self) -> bool {
        matches!(self.op, Op::Release { .. } | Op::Undo)
    }

    /// Whether a node that misses it must get it later, from the backlog.
    pub(crate) fn is_owed(&self) -> bool {
        self.is_release() || matches!(self.op, Op::WriteRuns { .. })
    }

    pub(crate) fn is_acquire(&self) -> bool {
        matches!(self.op, Op::Acquire { .. })
    }

    pub(crate) fn answer(&self, node: usize, answer: Answer, data: Option<&DataState>) {
        if let Some(round) = &self.round {
            round.cast(node, answer, data);
        }
    }

    /// Tells a release that is waiting that this node's lane has written it, or never will.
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
