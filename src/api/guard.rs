//! Holding a lock.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::handle::Handle;
use super::watch::Watch;
use crate::format::target::Mode;
use crate::protocol::call::caller::Guard;
use crate::protocol::dropping::{drop_guard, quietly};
use crate::protocol::error::Error;
use crate::protocol::lease::handover::hand_over;
use crate::protocol::lease::held::Lease;
use crate::runtime::park::{SystemTime, block_on};
use crate::runtime::timer::Held;

/// A lock that is held. Dropping it releases the lock on all nodes, also during a panic.
///
/// A lease can end while the guard lives: the process may be paused, or cut off from the servers.
/// So [`check`](LockGuard::check) between steps, and give the
/// [`fencing_token`](LockGuard::fencing_token) to whatever the lock protects.
#[must_use = "dropping the guard releases the lock"]
pub struct LockGuard {
    held: Arc<Held>,
    handle: Arc<Handle>,
}

/// What [`Mutex::with_lock`](crate::Mutex::with_lock) returns once the work has run.
#[derive(Debug)]
#[must_use = "the lock may have been lost while the work ran"]
#[non_exhaustive]
pub struct Outcome<T> {
    /// What the work returned.
    pub value: T,
    /// `Ok` if the lock was held to the end, and otherwise how it was lost.
    pub held: Result<(), Error>,
}

impl LockGuard {
    pub(crate) fn new(handle: &Arc<Handle>, lease: Lease) -> LockGuard {
        LockGuard { held: handle.running.engine.keep(lease), handle: Arc::clone(handle) }
    }

    /// A number above that of every earlier holder of this lock, and below 2^53.
    ///
    /// A store that remembers the highest token it has seen, and refuses lower ones, is safe from
    /// a holder that was paused past its lease. Renewal does not change the token.
    pub fn fencing_token(&self) -> u64 {
        self.held.lease.token
    }

    /// The lock's name, without the prefix. Of several, it is the first in the order of their bytes.
    pub fn name(&self) -> &[u8] {
        self.held.lease.claim.target.names[0].name()
    }

    /// All the names that it holds, in the order of their bytes.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.held.lease.claim.target.names.iter().map(|name| name.name())
    }

    /// How it holds the lock.
    pub fn mode(&self) -> Mode {
        self.held.lease.claim.mode()
    }

    /// Which of a semaphore's permits it has, from 0. No other valid guard has the same one.
    pub fn slot(&self) -> Option<usize> {
        self.held.lease.claim.slot().map(usize::from)
    }

    /// What others see of this holding as [`Holder::id`](crate::Holder::id).
    pub fn id(&self) -> String {
        self.held.lease.claim.id.simple().to_string()
    }

    /// How long the lock is sure to be ours without another renewal. Zero once it is lost.
    pub fn remaining(&self) -> Duration {
        self.held.lease.remaining(&SystemTime)
    }

    /// Checks that the lock is still valid, by the clock and the last renewal. It sends nothing.
    ///
    /// # Errors
    /// [`Lost`](crate::ErrorKind::Lost), for good.
    pub fn check(&self) -> Result<(), Error> {
        self.held.lease.valid_until(&SystemTime).map(drop)
    }

    /// Asks the servers whether the lock is still ours. It adds no time.
    ///
    /// # Errors
    /// [`Lost`](crate::ErrorKind::Lost), for good; or [`Unavailable`](crate::ErrorKind::Unavailable)
    /// if too few nodes could confirm it, and then the guard stays as it was.
    pub fn verify(&self) -> Result<(), Error> {
        block_on(self.held.lease.verify(self.handle.quorum()))
    }

    /// Leaves at least `duration` [`remaining`](LockGuard::remaining). It never shortens the lock.
    ///
    /// # Errors
    /// As for [`verify`](LockGuard::verify), and [`Config`](crate::ErrorKind::Config) if
    /// `duration` is over 30 days or would pass `max_hold`.
    pub fn extend(&self, duration: Duration) -> Result<(), Error> {
        block_on(self.held.lease.extend(self.handle.quorum(), duration))
    }

    /// Turns a write lock, or the mutex of that name, into a read lock. Other readers may then enter,
    /// and no writer can come between. The token stays. A read lock stays as it is.
    ///
    /// # Errors
    /// As for [`verify`](LockGuard::verify). After `Unavailable` it is a read lock all the same, and
    /// the next renewal lets the others in. [`Config`](crate::ErrorKind::Config) for a permit, or several names.
    pub fn downgrade(&mut self) -> Result<(), Error> {
        block_on(self.held.lease.downgrade(self.handle.quorum()))
    }

    /// Runs `work` and releases the lock, with one result for both, so that `?` drops neither error.
    ///
    /// ```
    /// # let client = quorumlock::Client::in_memory();
    /// let size = client.mutex("report").try_lock()?.run(|_| std::fs::read("Cargo.toml"))?.len();
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    /// That of `work`, or else [`Lost`](crate::ErrorKind::Lost) if the lock did not last to the end.
    /// If it is lost already, `work` does not run. To keep the value of work that outlasted its
    /// lock, use [`with_lock`](crate::Mutex::with_lock).
    pub fn run<T, E: From<Error>>(
        self,
        work: impl FnOnce(&LockGuard) -> Result<T, E>,
    ) -> Result<T, E> {
        self.check()?;
        let value = work(&self)?;
        self.finish()?;
        Ok(value)
    }

    /// A handle that tells other threads whether the lock is held, and does not keep it.
    pub fn watch(&self) -> Watch {
        Watch::new(Arc::clone(&self.held))
    }

    /// Calls `callback` once if the lock is lost, or was already. A normal release does not call it.
    ///
    /// A client runs its callbacks one at a time, on a thread that does nothing else.
    pub fn on_lost(&self, callback: impl FnOnce(Error) + Send + 'static) {
        self.held.lease.on_lost(self.handle.quorum(), Box::new(callback));
    }

    /// Releases the lock as dropping does, and reports what dropping only logs.
    ///
    /// # Errors
    /// [`Lost`](crate::ErrorKind::Lost) if the lock was not held to the end.
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if it was, but too few nodes answered: the
    /// client tells them when they return, and the lease ends in any case.
    pub fn release(self) -> Result<(), Error> {
        self.end(true)
    }

    /// As [`release`](LockGuard::release), but without `min_hold`, so that a failed job can be run again.
    ///
    /// # Errors
    /// As for [`release`](LockGuard::release).
    pub fn release_now(self) -> Result<(), Error> {
        self.end(false)
    }

    /// Gives up the guard and not the lock, and returns a string for [`Client::resume`](crate::Client::resume).
    ///
    /// Nothing renews the lock until it is resumed, so do that within the lease. The string has no
    /// spaces and no password. Whoever has it can hold or release the lock: give it to one process.
    ///
    /// # Errors
    /// [`Lost`](crate::ErrorKind::Lost) if the lock is not held.
    pub fn into_string(self) -> Result<String, Error> {
        block_on(hand_over(&self.held.lease, self.handle.quorum()))
    }

    /// Releases the lock after work that has come to its end, and fails only if it had been lost.
    pub(crate) fn finish(self) -> Result<(), Error> {
        quietly(self.handle.quorum(), self.end(true))
    }

    pub(crate) fn handle(&self) -> &Arc<Handle> {
        &self.handle
    }

    /// The release, for a caller that waits for many at once.
    pub(crate) async fn ending(&self, keeps_min_hold: bool) -> Result<(), Error> {
        self.held.lease.release(self.handle.quorum(), keeps_min_hold).await
    }

    fn end(&self, keeps_min_hold: bool) -> Result<(), Error> {
        block_on(self.ending(keeps_min_hold))
    }
}

impl Guard for LockGuard {
    fn lease(&self) -> &Lease {
        &self.held.lease
    }
}

impl AsRef<LockGuard> for LockGuard {
    fn as_ref(&self) -> &LockGuard {
        self
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        if let Some(release) = drop_guard(&self.held.lease, self.handle.quorum()) {
            block_on(release);
        }
        self.held.forget();
    }
}

impl fmt::Debug for LockGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockGuard")
            .field("name", &format_args!("{}", self.held.lease.claim.target))
            .field("fencing_token", &self.fencing_token())
            .field("remaining", &self.remaining())
            .finish()
    }
}
