//! A run that is under way.

use std::fmt;
use std::ops::Deref;

use crate::api::guard::LockGuard;
use crate::format::reason::Reason;
use crate::protocol::call::caller::Guard;
use crate::protocol::dropping::{drop_run, release_after_success};
use crate::protocol::error::Error;
use crate::protocol::once::run::{self, RunResult};
use crate::protocol::time::join;
use crate::runtime::blocking::block_on;

/// One try at a job, which holds the job's lock and dereferences to its [`LockGuard`].
///
/// Call [`succeed`](Run::succeed) when the work is done. Dropping the run records a failure and
/// releases the lock, so that the next caller takes the job over.
#[must_use = "dropping a run records a failure"]
pub struct Run {
    /// This is `None` only inside the methods that end the run, so that the drop records no
    /// failure.
    run: Option<run::Run<LockGuard>>,
    /// This is false for an item of a list, because the next item should not wait for the release.
    waits_for_release: bool,
}

impl Run {
    pub(super) fn new(run: run::Run<LockGuard>, waits_for_release: bool) -> Run {
        Run { run: Some(run), waits_for_release }
    }

    /// Records that the job is done, and releases the lock. When this returns `Ok`, a majority of
    /// the nodes has the record, and no other run can begin.
    ///
    /// # Errors
    /// - [`Lost`](crate::ErrorKind::Lost) if the lock did not last. The success is still written,
    ///   but another run may have begun. It judges this as [`check`](LockGuard::check) does, so it
    ///   does not notice a lock that was broken since the last renewal.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if no majority could be reached before
    ///   the client's outage timeout had passed. The job may then run again.
    pub fn succeed(self) -> Result<(), Error> {
        block_on(self.succeeding(None))
    }

    /// Does what [`succeed`](Run::succeed) does for each of `runs`. About 2,000 runs share a round
    /// trip.
    ///
    /// # Errors
    /// It returns the first error that any run gives. The other runs are recorded all the same.
    pub fn succeed_all(runs: impl IntoIterator<Item = Run>) -> Result<(), Error> {
        let runs: Vec<_> = runs.into_iter().collect();
        let ended = block_on(join(runs.into_iter().map(|run| run.succeeding(None))));
        ended.into_iter().collect()
    }

    /// Records a program's exit status as the run's result, where 0 is a success. Returns the
    /// guard, which still holds the lock.
    ///
    /// # Errors
    /// It fails as [`succeed`](Run::succeed) does, and the lock has then been released.
    pub fn finish(self, exit_status: i32) -> Result<LockGuard, Error> {
        self.finish_with(if exit_status == 0 {
            Ok(())
        } else {
            Err(Reason::ExitStatus(exit_status))
        })
    }

    /// Does what [`finish`](Run::finish) does, for a program that may have ended in another way
    /// than by exiting.
    ///
    /// # Errors
    /// It fails as [`finish`](Run::finish) does.
    pub fn finish_with(mut self, result: Result<(), Reason>) -> Result<LockGuard, Error> {
        let ending = match result {
            Ok(()) => RunResult::Success(Some(0)),
            Err(reason) => RunResult::Failure(Some(reason)),
        };
        let run = self.take();
        block_on(run.finish(run.guard.handle().quorum(), ending))?;
        Ok(run.guard)
    }

    /// Records a failure and releases the lock. The job's [history](crate::PastRun::reason) keeps
    /// the first 256 bytes of `why`.
    ///
    /// # Errors
    /// It fails as [`succeed`](Run::succeed) does.
    pub fn fail(self, why: impl fmt::Display) -> Result<(), Error> {
        self.finish_with(Err(Reason::Text(why.to_string()))).map(drop)
    }

    /// Stores up to 4,096 bytes that say how far the work has got. If this run does not succeed,
    /// the next run in the same period finds them in [`last_checkpoint`](Run::last_checkpoint).
    ///
    /// # Errors
    /// - [`Lost`](crate::ErrorKind::Lost) if the lock is no longer ours. The work should then stop.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if no majority confirmed the checkpoint.
    ///   The next run may then find this text or the one before.
    /// - [`Config`](crate::ErrorKind::Config) if the text is too long.
    pub fn checkpoint(&self, text: &str) -> Result<(), Error> {
        block_on(self.inner().checkpoint(self.handle().quorum(), text))
    }

    /// Returns the last [`checkpoint`](Run::checkpoint) that an earlier run in this period has
    /// stored.
    pub fn last_checkpoint(&self) -> Option<&str> {
        self.inner().resumes_at.as_deref()
    }

    /// Returns the job's name as the list gave it, without the list's own
    /// [name](crate::OnceEach::named).
    pub fn item(&self) -> &[u8] {
        self.inner().item()
    }

    fn inner(&self) -> &run::Run<LockGuard> {
        self.run.as_ref().expect("a run that has ended is gone")
    }

    /// Records a success and releases the lock. It is a future, so that a caller can wait for many
    /// runs at once.
    pub(super) async fn succeeding(mut self, exit_status: Option<i32>) -> Result<(), Error> {
        let run = self.take();
        let quorum = run.guard.handle().quorum();
        let recorded = run.finish(quorum, RunResult::Success(exit_status)).await;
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
        &self.inner().guard
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Run").field(&**self).finish()
    }
}
