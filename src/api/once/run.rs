//! A run that is under way.

use std::fmt;
use std::ops::Deref;

use crate::api::guard::LockGuard;
use crate::protocol::call::caller::Guard;
use crate::protocol::dropping::{drop_run, release_after_success};
use crate::protocol::error::Error;
use crate::protocol::once::run;
use crate::protocol::time::join;
use crate::runtime::park::block_on;

/// One run of a job. It is used as a [`LockGuard`]. Dropping it records a failure and releases the
/// lock, so that the next caller takes the job over.
#[must_use = "dropping a run records a failure"]
pub struct Run {
    /// It is taken only by the methods that end the run.
    run: Option<run::Run<LockGuard>>,
    /// An item of a list does not, because the next item should not wait for that.
    waits_for_release: bool,
}

impl Run {
    pub(super) fn new(run: run::Run<LockGuard>, waits_for_release: bool) -> Run {
        Run { run: Some(run), waits_for_release }
    }

    /// Records that the job is done, and releases the lock. When this returns `Ok`, a majority has
    /// the record, and no other run can begin.
    ///
    /// # Errors
    /// [`Lost`](crate::ErrorKind::Lost) if the lock did not last: the success is still written, but
    /// another run may have begun. [`Unavailable`](crate::ErrorKind::Unavailable) if there was no
    /// majority for the client's outage timeout: the job may run again.
    pub fn succeed(self) -> Result<(), Error> {
        block_on(self.succeeding())
    }

    /// As [`succeed`](Run::succeed) for each of `runs`, with about 2,000 to a round trip.
    ///
    /// # Errors
    /// The first that any of them gives. The others are recorded all the same.
    pub fn succeed_all(runs: impl IntoIterator<Item = Run>) -> Result<(), Error> {
        let runs: Vec<_> = runs.into_iter().collect();
        let ended = block_on(join(runs.into_iter().map(Run::succeeding)));
        ended.into_iter().collect()
    }

    /// Records a program's exit status, where 0 is a success, and hands back the lock, still held.
    ///
    /// # Errors
    /// As for [`succeed`](Run::succeed), and then the lock has been released.
    pub fn finish(mut self, exit_status: i32) -> Result<LockGuard, Error> {
        let run = self.take();
        block_on(run.finish(run.guard.handle().quorum(), exit_status == 0, Some(exit_status)))?;
        Ok(run.guard)
    }

    async fn succeeding(mut self) -> Result<(), Error> {
        let run = self.take();
        let quorum = run.guard.handle().quorum();
        let recorded = run.finish(quorum, true, None).await;
        release_after_success(run.guard.lease(), quorum, self.waits_for_release).await;
        recorded
    }

    fn take(&mut self) -> run::Run<LockGuard> {
        self.run.take().expect("a run ends once")
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(run) = &self.run {
            drop_run(run, run.guard.handle().quorum(), self.waits_for_release);
        }
    }
}

impl Deref for Run {
    type Target = LockGuard;

    fn deref(&self) -> &LockGuard {
        &self.run.as_ref().expect("a run that has ended is gone").guard
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Run").field(&**self).finish()
    }
}
