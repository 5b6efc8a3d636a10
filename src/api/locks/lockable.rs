//! One trait over the kinds of lock.

use std::time::{Duration, Instant};

use super::mutex::Mutex;
use super::reentrant::{ReentrantGuard, ReentrantMutex};
use super::rwlock::{ReadLock, RwLock};
use super::semaphore::Semaphore;
use crate::api::guard::LockGuard;
use crate::protocol::error::Error;

/// Any kind of lock, for code that leaves the choice to its caller.
///
/// Its methods do and fail as those of [`Mutex`] do.
///
/// ```
/// use quorumlock::{Client, LockGuard, Lockable};
///
/// let client = Client::in_memory();
/// let locks: [Box<dyn Lockable<Guard = LockGuard>>; 3] = [
///     Box::new(client.mutex("a")),
///     Box::new(client.semaphore("b", 3)),
///     Box::new(client.rwlock("c").read_side()),
/// ];
/// for lock in locks {
///     lock.lock()?.release()?;
/// }
/// # Ok::<(), quorumlock::Error>(())
/// ```
pub trait Lockable {
    /// What holds the lock.
    type Guard: AsRef<LockGuard>;

    /// As [`Mutex::try_lock_for`].
    fn try_lock_for(&self, timeout: Duration) -> Result<Self::Guard, Error>;

    /// As [`Mutex::lock`].
    fn lock(&self) -> Result<Self::Guard, Error> {
        self.try_lock_for(Duration::MAX)
    }

    /// As [`Mutex::try_lock`].
    fn try_lock(&self) -> Result<Self::Guard, Error> {
        self.try_lock_for(Duration::ZERO)
    }

    /// As [`Mutex::try_lock_until`].
    fn try_lock_until(&self, deadline: Instant) -> Result<Self::Guard, Error> {
        self.try_lock_for(deadline.saturating_duration_since(Instant::now()))
    }
}

macro_rules! lockable {
    ($($kind:ty),+) => {$(
        impl Lockable for $kind {
            type Guard = LockGuard;

            fn try_lock_for(&self, timeout: Duration) -> Result<LockGuard, Error> {
                self.0.take(timeout)
            }
        }
    )+};
}

lockable!(Mutex, ReadLock, RwLock, Semaphore);

impl Lockable for ReentrantMutex {
    type Guard = ReentrantGuard;

    fn try_lock_for(&self, timeout: Duration) -> Result<ReentrantGuard, Error> {
        ReentrantMutex::try_lock_for(self, timeout)
    }
}
