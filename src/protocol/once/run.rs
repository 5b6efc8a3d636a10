//! A run that has begun, and what it puts on record: its start, its checkpoints and its result.

use std::sync::Mutex;
use std::time::Duration;

use super::record;
use crate::format::invalid::check_length;
use crate::format::reason::Reason;
use crate::format::run::{Line, StoredState};
use crate::format::runs::{Checkpoint, LONGEST_CHECKPOINT, Runs};
use crate::moment::Moment;
use crate::protocol::call::caller::Guard;
use crate::protocol::error::{Error, Loss};
use crate::protocol::quorum::Quorum;
use crate::sync::lock;

/// A run that holds its job's lock.
pub(crate) struct Run<G> {
    pub(crate) guard: G,
    /// The checkpoint that the last attempt has left.
    pub(crate) resumes_at: Option<String>,
    /// The whole record, which is sent with each write in case a node has lost it meanwhile.
    runs: Mutex<Runs>,
    /// This run's line in the record, as it was at the start.
    pub(crate) line: Line,
    keep: Option<Duration>,
}

/// How a run has ended.
pub(crate) enum RunResult {
    /// The work has succeeded. If it is a program, this has its exit status.
    Success(Option<i32>),
    Failure(Option<Reason>),
}

impl<G: Guard> Run<G> {
    pub(super) fn new(guard: G, mut runs: Runs, line: Line, keep: Option<Duration>) -> Run<G> {
        // The checkpoint is written again under our token. It then outranks whatever an earlier
        // holder, which was paused, may still write.
        let resumes_at = runs.checkpoint.take().map(|checkpoint| checkpoint.text);
        runs.add([line.clone()]);
        runs.checkpoint =
            resumes_at.clone().map(|text| Checkpoint { token: line.token, number: 0, text });
        Run { guard, resumes_at, runs: Mutex::new(runs), line, keep }
    }

    /// Returns the job's name, without that of its list.
    pub(crate) fn item(&self) -> &[u8] {
        let name = self.guard.lease().claim.target.names[0].name();
        &name[self.line.list_length().map_or(0, |length| length + 1)..]
    }

    /// Stores `text` on a majority, for the next attempt to resume at.
    pub(crate) async fn checkpoint(&self, quorum: &Quorum, text: &str) -> Result<(), Error> {
        check_length("the checkpoint", text.as_bytes(), LONGEST_CHECKPOINT)?;
        // The nodes are asked, because after a forced release a guard looks valid until its next
        // renewal, and another run may have begun.
        self.guard.lease().verify(quorum).await?;
        {
            let checkpoint = &mut lock(&self.runs).checkpoint;
            let number = checkpoint.as_ref().map_or(1, |last| last.number + 1);
            *checkpoint = Some(Checkpoint { token: self.line.token, number, text: text.into() });
        }
        self.store(quorum, "the checkpoint").await
    }

    /// Records a failure, and does not wait. Each lane keeps its order, so no node gets the lock's
    /// release before it.
    pub(crate) fn post_failure(&self, quorum: &Quorum) {
        let loss = self.guard.lease().valid_until(&*quorum.host).err().and_then(|it| it.loss());
        let reason = |loss| if loss == Loss::MaxHold { Reason::MaxHold } else { Reason::LockLost };
        self.post_result(quorum, RunResult::Failure(loss.map(reason)));
    }

    pub(super) fn post_result(&self, quorum: &Quorum, result: RunResult) {
        self.end(quorum, result);
        self.post(quorum);
    }

    /// Stores the result on a majority, and leaves the lock as it is.
    ///
    /// If the lock was lost before that, the result is still recorded, and the loss is returned as
    /// the error.
    pub(crate) async fn finish(&self, quorum: &Quorum, result: RunResult) -> Result<(), Error> {
        self.end(quorum, result);
        self.store(quorum, "the result").await
    }

    fn end(&self, quorum: &Quorum, result: RunResult) {
        let mut line = self.line.clone();
        let end = quorum.nodes_time(quorum.host.now()).max(line.start);
        line.state = match &result {
            RunResult::Success(status) => StoredState::Succeeded(end, *status),
            RunResult::Failure(reason) => {
                StoredState::Failed(end, reason.as_ref().and_then(Reason::exit_status))
            }
        };
        if let RunResult::Failure(Some(reason)) = &result {
            line.set_reason(reason);
        }
        lock(&self.runs).add([line]);
    }

    fn until(&self, quorum: &Quorum) -> Moment {
        self.keep.map_or(Moment::NEVER, |keep| quorum.host.now() + keep)
    }

    /// Sends the record as it is now, and does not wait.
    pub(super) fn post(&self, quorum: &Quorum) {
        let (target, runs) = (&self.guard.lease().claim.target, lock(&self.runs));
        record::write(quorum, quorum.everyone(), target, &runs, self.until(quorum), None);
    }

    /// Sends the record as it is now, and succeeds only if a majority has it while the lock is
    /// valid. `what` says in an error what was being recorded.
    pub(super) async fn store(&self, quorum: &Quorum, what: &str) -> Result<(), Error> {
        let (lease, runs) = (self.guard.lease(), lock(&self.runs).clone());
        let held = || lease.valid_until(&*quorum.host).map(drop);
        let (target, until) = (&lease.claim.target, self.until(quorum));
        let stored = record::store(quorum, target, &runs, until, what, || held().is_ok()).await;
        held().and(stored)
    }
}
