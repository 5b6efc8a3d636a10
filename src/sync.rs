//! Locking that ignores poison: our critical sections run no user code and leave no half-made state.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::clock::Moment;

/// The system's timed waits do not count a suspend, so long ones are taken in steps.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a signal, at most until `deadline`. It may return early.
pub(crate) fn wait<'a, T>(
    signal: &Condvar,
    guard: MutexGuard<'a, T>,
    deadline: Moment,
) -> MutexGuard<'a, T> {
    let woken = signal.wait_timeout(guard, deadline.left().min(LONGEST_SLEEP));
    woken.unwrap_or_else(PoisonError::into_inner).0
}
