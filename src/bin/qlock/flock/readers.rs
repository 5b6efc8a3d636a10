//! `flock -s` on a file that has two names. A read lock has only one name, so this takes two of them.
//!
//! The job runs under the share of the spelling, whose lease is two thirds of the other's. A lease is
//! renewed when a third of it has passed, so the share of the path is never the first to run out.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use quorumlock::{Error, LockGuard};

use super::options::Flock;
use crate::exit::{BUSY, Exit, Failure, LOST, spawn};
use crate::run::{Runner, after_release};
use crate::take::Wanted;

/// The read locks that a job needs: that of the spelling, and that of the resolved path.
pub struct Shares([Wanted; 2]);

/// The share of the resolved path, while it is held. If it is lost, the job is stopped.
pub struct SecondShare {
    guard: LockGuard,
    loss: Arc<OnceLock<Error>>,
}

impl Shares {
    /// `None` if one lock covers all the `names`.
    pub fn needed_for(flock: &Flock, names: &[OsString]) -> Option<Shares> {
        let [spelling, path] = names else { return None };
        let [spelling, path] = [spelling, path].map(|name| flock.wanted(vec![name.clone()]));
        flock.shared.then(|| Shares([Wanted { lease: flock.lease / 3 * 2, ..spelling }, path]))
    }

    pub fn lease_of_job(&self) -> Duration {
        self.0[0].lease
    }

    /// Takes both shares, and returns first the one for the job to run under.
    ///
    /// It never waits for one while it has the other, because a writer that needs both could be
    /// ahead in that line, and the two would wait for each other.
    pub fn take(
        &self,
        runner: &Runner,
        program: &OsString,
        timeout: Duration,
    ) -> Result<(LockGuard, SecondShare), Failure> {
        let requests = self.0.each_ref().map(|wanted| runner.request(wanted, program));
        let (began, mut awaited) = (Instant::now(), 0);
        let (guard, second) = loop {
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
        second.on_lost(move |error| {
            let _ = noted.set(error);
            // The guards of a closed client are lost, and that stops the job.
            let closing = client.clone();
            if spawn(move || closing.close()).is_err() {
                client.close();
            }
        });
        Ok((guard, SecondShare { guard: second, loss }))
    }
}

impl SecondShare {
    /// Releases it after the job has ended with `exit`.
    pub fn release(self, exit: Exit) -> Exit {
        match self.loss.get() {
            Some(error) if exit.as_ref().is_err_and(|failure| failure.code == LOST) => {
                Err(Failure::new(LOST, format!("the job was stopped: {error}")))
            }
            _ => after_release(exit, self.guard.release()),
        }
    }
}
