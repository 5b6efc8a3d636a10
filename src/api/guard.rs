//! The guard that stands for a held lock.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::handle::ClientHandle;
use super::watch::Watch;
use crate::format::target::Mode;
use crate::protocol::call::caller::Guard;
use crate::protocol::dropping::{drop_guard, log_if_unconfirmed};
use crate::protocol::error::Error;
use crate::protocol::lease::handover::hand_over;
use crate::protocol::lease::held::Lease;
use crate::runtime::blocking::{SystemClock, block_on};
use crate::runtime::timer::Held;

/// A lock that is held. By default the guard renews the lock's lease in the background. Dropping it
/// releases the lock on all nodes, even during a panic.
///
/// The lease can still end while the guard lives, because the process may be paused or cut off from
/// the servers. The lock is then *lost*, and someone else may take it. So call
/// [`check`](LockGuard::check) between the steps of your work, and give the
/// [`fencing_token`](LockGuard::fencing_token) to whatever the lock protects.
#[must_use = "dropping the guard releases the lock"]
pub struct LockGuard {
    held: Arc<Held>,
    handle: Arc<ClientHandle>,
}

/// The result of work that has run under [`Mutex::with_lock`](crate::Mutex::with_lock): its value,
/// and whether the lock lasted.
#[derive(Debug)]
#[must_use = "the lock may have been lost while the work ran"]
#[non_exhaustive]
pub struct Outcome<T> {
    /// This is what the work returned.
    pub value: T,
    /// This is `Ok` if the lock was held to the end. Otherwise it says how the lock was lost.
    pub held: Result<(), Error>,
}

impl LockGuard {
    pub(crate) fn new(handle: &Arc<ClientHandle>, lease: Lease) -> LockGuard {
        LockGuard { held: handle.running.engine.keep(lease), handle: Arc::clone(handle) }
    }

    /// Returns a number that is higher than that of every earlier holder of this lock, and below
    /// 2^53. Renewal does not change it.
    ///
    /// Send the token with each write to the store that the lock protects. If the store remembers
    /// the highest token that it has seen and refuses lower ones, a holder that was paused past its
    /// lease can do no harm.
    pub fn fencing_token(&self) -> u64 {
        self.held.lease.token
    }

    /// Returns the lock's name, without the key prefix. If the lock has several names, this is the
    /// first in the order of their bytes.
    pub fn name(&self) -> &[u8] {
        self.held.lease.claim.target.names[0].name()
    }

    /// Returns all of the lock's names, in the order of their bytes.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.held.lease.claim.target.names.iter().map(|name| name.name())
    }

    /// Returns whether the lock is held alone, as a reader or as a semaphore's permit.
    pub fn mode(&self) -> Mode {
        self.held.lease.claim.mode()
    }

    /// Returns which of a semaphore's permits this guard has, counted from 0, or `None` for any
    /// other kind of lock. No other valid guard has the same one.
    pub fn slot(&self) -> Option<usize> {
        self.held.lease.claim.slot().map(usize::from)
    }

    /// Returns the id of this holder, which others see as [`Holder::id`](crate::Holder::id).
    pub fn id(&self) -> String {
        self.held.lease.claim.id.simple().to_string()
    }

    /// Returns how long the lock is sure to be ours without another renewal. That is zero once the
    /// lock is lost.
    pub fn remaining(&self) -> Duration {
        self.held.lease.remaining(&SystemClock)
    }

    /// Checks that the lock is still ours, judging by the clock and the last renewal. It sends
    /// nothing, so it is cheap to call often.
    ///
    /// # Errors
    /// The error is [`Lost`](crate::ErrorKind::Lost) if it is not. A lost guard never becomes valid
    /// again.
    pub fn check(&self) -> Result<(), Error> {
        self.held.lease.valid_until(&SystemClock).map(drop)
    }

    /// Asks the nodes whether the lock is still ours. It does not lengthen the lease.
    ///
    /// # Errors
    /// - [`Lost`](crate::ErrorKind::Lost) if it is not. A lost guard never becomes valid again.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if too few nodes could confirm it. The
    ///   guard then stays as it was.
    pub fn verify(&self) -> Result<(), Error> {
        block_on(self.held.lease.verify(self.handle.quorum()))
    }

    /// Lengthens the lease so that at least `duration` is [`remaining`](LockGuard::remaining). It
    /// never shortens the lease.
    ///
    /// # Errors
    /// It fails as [`verify`](LockGuard::verify) does, or with [`Config`](crate::ErrorKind::Config)
    /// if `duration` is over 30 days or would go past `max_hold`.
    pub fn extend(&self, duration: Duration) -> Result<(), Error> {
        block_on(self.held.lease.extend(self.handle.quorum(), duration))
    }

    /// Turns a write lock, or the mutex of that name, into a read lock with the same fencing token.
    /// Other readers may then enter, and no writer can come in between. A read lock stays as it is.
    ///
    /// # Errors
    /// It fails as [`verify`](LockGuard::verify) does. After `Unavailable` the guard is a read lock
    /// all the same, and the next renewal lets the other readers in. The error is
    /// [`Config`](crate::ErrorKind::Config) for a semaphore's permit, or for a lock on several
    /// names.
    pub fn downgrade(&mut self) -> Result<(), Error> {
        block_on(self.held.lease.downgrade(self.handle.quorum()))
    }

    /// Runs `work` and releases the lock. One result covers both, so a single `?` catches an error
    /// of the work and a lost lock.
    ///
    /// ```
    /// # let client = quorumlock::Client::in_memory();
    /// let size = client.mutex("report").try_lock()?.run(|_| std::fs::read("Cargo.toml"))?.len();
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    /// It returns the error of `work`, or else [`Lost`](crate::ErrorKind::Lost) if the lock did not
    /// last to the end. If the lock is lost already, `work` does not run. To keep the value of work
    /// that outlasted its lock, use [`with_lock`](crate::Mutex::with_lock).
    pub fn run<T, E: From<Error>>(
        self,
        work: impl FnOnce(&LockGuard) -> Result<T, E>,
    ) -> Result<T, E> {
        self.check()?;
        let value = work(&self)?;
        self.finish()?;
        Ok(value)
    }

    /// Returns a handle with which other threads can tell whether the lock is still held. The
    /// handle does not keep the lock.
    pub fn watch(&self) -> Watch {
        Watch(Arc::clone(&self.held))
    }

    /// Calls `callback` once when the lock is lost, even if it is lost already. A normal release
    /// does not call it.
    ///
    /// A client runs its callbacks one at a time, on a thread that does nothing else.
    pub fn on_lost(&self, callback: impl FnOnce(Error) + Send + 'static) {
        self.held.lease.on_lost(self.handle.quorum(), Box::new(callback));
    }

    /// Releases the lock. Dropping the guard does the same, but can only log the errors that this
    /// returns.
    ///
    /// # Errors
    /// - [`Lost`](crate::ErrorKind::Lost) if the lock was not held to the end.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if it was held, but too few nodes answered.
    ///   The client sends them the release when they return, and the lease ends in any case.
    pub fn release(self) -> Result<(), Error> {
        block_on(self.releasing(true))
    }

    /// Releases the lock and ignores its [`min_hold`](crate::Mutex::min_hold), so that a failed job
    /// can be run again at once.
    ///
    /// # Errors
    /// It fails as [`release`](LockGuard::release) does.
    pub fn release_now(self) -> Result<(), Error> {
        block_on(self.releasing(false))
    }

    /// Turns the guard into a string without releasing the lock, so that another process can take
    /// it over with [`Client::resume`](crate::Client::resume).
    ///
    /// Nothing renews the lock until it is resumed, so do that within the lease. The string has no
    /// spaces and no password. Whoever has it can hold or release the lock, so give it to one
    /// process only.
    ///
    /// # Errors
    /// The error is [`Lost`](crate::ErrorKind::Lost) if the lock is no longer held.
    pub fn into_string(self) -> Result<String, Error> {
        block_on(hand_over(&self.held.lease, self.handle.quorum()))
    }

    /// Releases the lock once the user's work has returned. It fails only if the lock was lost. If
    /// too few nodes confirm the release, that is just logged, because the work was still safe.
    pub(crate) fn finish(self) -> Result<(), Error> {
        log_if_unconfirmed(self.handle.quorum(), block_on(self.releasing(true)))
    }

    pub(crate) fn handle(&self) -> &Arc<ClientHandle> {
        &self.handle
    }

    /// Releases the lock as a future, so that a caller can wait for many releases at once.
    pub(crate) async fn releasing(&self, keeps_min_hold: bool) -> Result<(), Error> {
        self.held.lease.release(self.handle.quorum(), keeps_min_hold).await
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
