//! One trait over the kinds of lock.

use std::time::{Duration, Instant};

use super::mutex::Mutex;
use super::reentrant::{ReentrantGuard, ReentrantMutex};
use super::rwlock::{ReadLock, RwLock};
use super::semaphore::Semaphore;
use crate::api::guard::LockGuard;
use crate::protocol::error::Error;

/// Any kind of lock, for code that lets its caller choose the kind.
///
/// Its methods work and fail as those of [`Mutex`] do.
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
    /// The guard that a successful call returns.
    type Guard: AsRef<LockGuard>;

    /// Waits for the lock for at most `timeout`, as [`Mutex::try_lock_for`] does.
    fn try_lock_for(&self, timeout: Duration) -> Result<Self::Guard, Error>;

    /// Waits for the lock, as [`Mutex::lock`] does.
    fn lock(&self) -> Result<Self::Guard, Error> {
        self.try_lock_for(Duration::MAX)
    }

    /// Takes the lock if it is free, as [`Mutex::try_lock`] does.
    fn try_lock(&self) -> Result<Self::Guard, Error> {
        self.try_lock_for(Duration::ZERO)
    }

    /// Waits for the lock until `deadline`, as [`Mutex::try_lock_until`] does.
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
