//! The exclusive lock, on one name or several.

use super::lock::Lock;
use crate::api::guard::LockGuard;

/// A named lock that one guard holds at a time, across threads, processes and machines.
/// [`Client::mutex`](crate::Client::mutex) makes one, and [`lock`](Mutex::lock) takes it.
///
/// This value is only the name and the settings, so it is cheap to make and to clone. A bad name or
/// setting is reported by the lock calls. Waiters are served in the order in which they came. The
/// lock is not reentrant: a second call from the holder's own thread waits like any other.
///
/// Keep the guard in a variable. `let _ = mutex.lock()?` and `mutex.try_lock().is_ok()` drop it at
/// once, and so protect nothing. [`with_lock`](Mutex::with_lock) cannot be misused in that way.
#[derive(Clone, Debug)]
#[must_use = "a Mutex holds nothing until one of its lock methods is called"]
pub struct Mutex(pub(crate) Lock);

impl Mutex {
    lock_setters!(0.settings);
    lock_methods!("the lock": lock, try_lock, try_lock_for, try_lock_until, with_lock, try_with_lock, try_with_lock_for, try_with_lock_until -> LockGuard = |this, timeout| this.0.take(timeout));
}
