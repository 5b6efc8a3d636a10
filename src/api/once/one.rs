//! One job that many hosts attempt.

use std::time::{Duration, Instant};

use super::run::Run;
use crate::api::locks::lock::Lock;
use crate::protocol::error::Error;
use crate::protocol::once::attempt::Attempt;
use crate::protocol::once::job::Job;

/// A job that one caller runs, and that the others skip once it has succeeded.
///
/// A run holds the [`Mutex`](crate::Mutex) of the same name. There are never two at once, and none
/// begins after [`succeed`](Run::succeed) has returned, until the job is [forgotten](crate::Client::forget). A crash
/// before that means a second run, so this is not "exactly once".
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
    job_setters!(job);

    /// Makes every call run the job, so that the record only serves its [history](crate::Client::history).
    pub fn record_only(mut self) -> Once {
        self.job.is_repeated = true;
        self
    }

    /// Returns `None` if the job is done. While another caller runs it, this waits in line as
    /// [`Mutex::lock`](crate::Mutex::lock) does, and then skips the job or takes it over.
    ///
    /// # Errors
    /// As for [`Mutex::lock`](crate::Mutex::lock). A record that too few nodes can give, or that is
    /// damaged, is [`Unavailable`](crate::ErrorKind::Unavailable), and never counts as "not done".
    /// Servers with an `allkeys-*` eviction policy and a memory limit cannot say that a job is not done.
    /// [`OutOfAttempts`](crate::ErrorKind::OutOfAttempts) if it has failed too often.
    pub fn begin(&self) -> Result<Option<Run>, Error> {
        self.try_begin_for(Duration::MAX)
    }

    /// As [`begin`](Once::begin), without waiting.
    ///
    /// # Errors
    /// As for [`begin`](Once::begin), and [`Busy`](crate::ErrorKind::Busy) while another caller runs the job.
    pub fn try_begin(&self) -> Result<Option<Run>, Error> {
        self.try_begin_for(Duration::ZERO)
    }

    /// As [`begin`](Once::begin), but it waits at most `timeout`.
    ///
    /// # Errors
    /// As for [`begin`](Once::begin). When the time is up, the last attempt's error.
    pub fn try_begin_for(&self, timeout: Duration) -> Result<Option<Run>, Error> {
        let target = self.lock.target()?;
        self.job.check()?;
        let run = self.lock.call(async |caller| {
            Attempt::new(caller.quorum, self.job.clone()).begin(caller, target, timeout).await
        });
        Ok(run?.map(|run| Run::new(run, true)))
    }

    /// As [`begin`](Once::begin), but it waits only until `deadline`.
    ///
    /// # Errors
    /// As for [`try_begin_for`](Once::try_begin_for).
    pub fn try_begin_until(&self, deadline: Instant) -> Result<Option<Run>, Error> {
        self.try_begin_for(deadline.saturating_duration_since(Instant::now()))
    }
}
