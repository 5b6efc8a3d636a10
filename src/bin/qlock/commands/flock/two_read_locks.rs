//! `flock -s` on a file that has two names takes a read lock on each, because a read lock has only
//! one name.
//!
//! The two names are the *spelling*, as the user typed it, and the resolved *path*. The job's
//! deadlines follow only the lock of the spelling, whose lease is two thirds of the other's. A
//! lease is renewed when a third of it has passed, so the lock of the path is never the first to
//! run out.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use quorumlock::{Error, LockGuard};

use crate::cli::flock::FlockOptions;
use crate::cli::lock::LockOptions;
use crate::exit::{BUSY, Exit, Failure, LOST};
use crate::job::outcome::after_release;
use crate::job::runner::JobRunner;
use crate::system::threads::spawn_detached;

/// The options for the two read locks that a job needs.
pub struct TwoReadLocks {
    spelling: LockOptions,
    path: LockOptions,
}

/// The read lock of the resolved path, while it is held. If it is lost, the job is stopped.
pub struct PathReadLock {
    pub guard: LockGuard,
    loss: Arc<OnceLock<Error>>,
}

impl TwoReadLocks {
    /// Returns `None` if one lock covers all the `names`.
    pub fn needed_for(flock: &FlockOptions, names: &[OsString]) -> Option<TwoReadLocks> {
        let [spelling, path] = names else { return None };
        let [spelling, path] = [spelling, path].map(|name| flock.lock_options(vec![name.clone()]));
        let spelling = LockOptions { lease: flock.lease / 3 * 2, ..spelling };
        flock.shared.then_some(TwoReadLocks { spelling, path })
    }

    pub fn lease_of_job(&self) -> Duration {
        self.spelling.lease
    }

    /// Takes both locks. The first one that it returns is for the job to run under.
    ///
    /// It never waits for one lock while it holds the other. A writer that needs both could be
    /// ahead of us in the queue, and then each of us would wait for the other.
    pub fn take(
        &self,
        runner: &JobRunner,
        program: &OsString,
        timeout: Duration,
    ) -> Result<(LockGuard, PathReadLock), Failure> {
        let requests = [&self.spelling, &self.path].map(|options| runner.request(options, program));
        let (began, mut awaited) = (Instant::now(), 0);
        let (guard, path_guard) = loop {
            let left = timeout.saturating_sub(began.elapsed());
            let one = requests[awaited].lock_within(left)?;
            match requests[1 - awaited].lock_within(Duration::ZERO) {
                Ok(other) if awaited == 0 => break (one, other),
                Ok(other) => break (other, one),
                Err(failure) if failure.code == BUSY && !left.is_zero() => awaited = 1 - awaited,
                Err(failure) => return Err(failure),
            }
        };

        let loss = Arc::new(OnceLock::new());
        let (client, noted) = (requests[0].client.clone(), Arc::clone(&loss));
        path_guard.on_lost(move |error| {
            let _ = noted.set(error);
            // The guards of a closed client are lost, and that stops the job.
            let closing = client.clone();
            if spawn_detached(move || closing.close()).is_err() {
                client.close();
            }
        });
        Ok((guard, PathReadLock { guard: path_guard, loss }))
    }
}

impl PathReadLock {
    /// Releases the lock after the job has ended with `exit`.
    pub fn release(self, exit: Exit) -> Exit {
        match self.loss.get() {
            Some(error) if exit.as_ref().is_err_and(|failure| failure.code == LOST) => {
                Err(Failure::new(LOST, format!("the job was stopped: {error}")))
            }
            _ => after_release(exit, self.guard.release()),
        }
    }
}
