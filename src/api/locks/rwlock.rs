//! The lock for many readers or one writer.

use super::lock::Lock;
use crate::api::guard::LockGuard;

/// A named lock that any number of readers hold together, or one writer holds alone.
/// [`Client::rwlock`](crate::Client::rwlock) makes one.
///
/// Each reader has a lease of its own. A reader waits behind the writers that came before it, so
/// writers do not starve. For the same reason, a thread that takes a second read lock can deadlock
/// with a writer that began to wait after its first.
#[derive(Clone, Debug)]
#[must_use = "an RwLock holds nothing until one of its lock methods is called"]
pub struct RwLock(pub(crate) Lock);

/// The read side of an [`RwLock`], for code that takes any [`Lockable`](crate::Lockable).
#[derive(Clone, Debug)]
#[must_use = "a ReadLock holds nothing until one of its lock methods is called"]
pub struct ReadLock(pub(crate) Lock);

impl RwLock {
    lock_setters!(0.settings);
    lock_methods!("a read lock": read, try_read, try_read_for, try_read_until, with_read, try_with_read, try_with_read_for, try_with_read_until -> LockGuard = |this, timeout| this.0.read_side().take(timeout));
    lock_methods!("the write lock": write, try_write, try_write_for, try_write_until, with_write, try_with_write, try_with_write_for, try_with_write_until -> LockGuard = |this, timeout| this.0.take(timeout));

    /// Returns the read lock as a value of its own, with the same settings. This is for code that
    /// takes a [`Lockable`](crate::Lockable), where an `RwLock` stands for its write lock.
    pub fn read_side(&self) -> ReadLock {
        ReadLock(self.0.read_side())
    }
}
