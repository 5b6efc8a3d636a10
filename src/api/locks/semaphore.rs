//! The lock that a set number of guards hold at once.

use super::lock::Lock;
use crate::api::guard::LockGuard;

/// A named lock with a set number of permits, each of which one guard can hold.
/// [`Client::semaphore`](crate::Client::semaphore) makes one.
///
/// While any permit is held, a call that gives another number of permits fails with
/// [`ErrorKind::Config`](crate::ErrorKind::Config), and a mutex of the same name is busy. Holders
/// that take their permits at the same moment may have the same fencing token.
#[derive(Clone, Debug)]
#[must_use = "a Semaphore holds nothing until one of its lock methods is called"]
pub struct Semaphore(pub(crate) Lock);

impl Semaphore {
    lock_setters!(0.settings);
    lock_methods!("a permit": lock, try_lock, try_lock_for, try_lock_until, with_lock, try_with_lock, try_with_lock_for, try_with_lock_until -> LockGuard = |this, timeout| this.0.take(timeout));
}
