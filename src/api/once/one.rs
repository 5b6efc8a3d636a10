//! One job that many hosts attempt.

use std::time::{Duration, Instant};

use super::run::Run;
use crate::api::locks::lock::Lock;
use crate::protocol::error::Error;
use crate::protocol::once::begin::OnceCall;
use crate::protocol::once::job::Job;

/// A job that one caller runs, and that the others skip once it has succeeded.
/// [`Client::once`](crate::Client::once) makes one.
///
/// Each [`Run`] holds the [`Mutex`](crate::Mutex) of the same name, so there are never two at once.
/// No run begins after [`succeed`](Run::succeed) has returned, until the next period or until the
/// job is [forgotten](crate::Client::forget). A crash before `succeed` leads to a second run, so
/// this is not "exactly once".
///
/// ```
/// # let client = quorumlock::Client::in_memory();
/// let digest = client.once("digest").per(std::time::Duration::from_secs(24 * 60 * 60));
/// if let Some(run) = digest.begin()? {
///     println!("sending, under token {}", run.fencing_token());
///     run.succeed()?;
/// }
/// # Ok::<(), quorumlock::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Once runs nothing until one of its begin methods is called"]
pub struct Once {
    pub(crate) lock: Lock,
    pub(crate) job: Job,
}

impl Once {
    lock_setters!(lock.settings);
    job_setters!();

    fn change_job(&mut self) -> &mut Job {
        &mut self.job
    }

    /// Makes every call run the job, even if it is done. The record then only serves as the job's
    /// [history](crate::Client::history).
    pub fn record_only(mut self) -> Once {
        self.job.runs_even_if_done = true;
        self
    }

    /// Begins a run, or returns `None` if the job is done.
    ///
    /// While another caller runs the job, this waits in the queue as
    /// [`Mutex::lock`](crate::Mutex::lock) does. It then skips the job if that run succeeded, and
    /// takes it over if not.
    ///
    /// # Errors
    /// It fails as [`Mutex::lock`](crate::Mutex::lock) does, or with one of these:
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if too few nodes can give the job's record,
    ///   or if the record is damaged. The job does not run then, because it may be done already.
    ///   A server with an `allkeys-*` eviction policy and a memory limit may have evicted the
    ///   record, so its word that a job is not done does not count.
    /// - [`OutOfAttempts`](crate::ErrorKind::OutOfAttempts) if the job has failed too often.
    pub fn begin(&self) -> Result<Option<Run>, Error> {
        self.try_begin_for(Duration::MAX)
    }

    /// Does what [`begin`](Once::begin) does, but does not wait for another caller's run.
    ///
    /// # Errors
    /// It fails as [`begin`](Once::begin) does, or with [`Busy`](crate::ErrorKind::Busy) while
    /// another caller runs the job.
    pub fn try_begin(&self) -> Result<Option<Run>, Error> {
        self.try_begin_for(Duration::ZERO)
    }

    /// Does what [`begin`](Once::begin) does, but gives up after `timeout`, as
    /// [`Mutex::try_lock_for`](crate::Mutex::try_lock_for) does.
    ///
    /// # Errors
    /// It fails as [`begin`](Once::begin) does. When the time is up, it returns the last attempt's
    /// error.
    pub fn try_begin_for(&self, timeout: Duration) -> Result<Option<Run>, Error> {
        let target = self.lock.target()?;
        self.job.check()?;
        let run = self.lock.call(async |caller| {
            OnceCall::new(caller.quorum, self.job.clone()).begin(caller, target, timeout).await
        });
        Ok(run?.map(|run| Run::new(run, true)))
    }

    /// Does what [`try_begin_for`](Once::try_begin_for) does, with a deadline in place of the
    /// timeout.
    ///
    /// # Errors
    /// It fails as [`try_begin_for`](Once::try_begin_for) does.
    pub fn try_begin_until(&self, deadline: Instant) -> Result<Option<Run>, Error> {
        self.try_begin_for(deadline.saturating_duration_since(Instant::now()))
    }
}
