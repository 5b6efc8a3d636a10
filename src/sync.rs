//! Locking a `std::sync::Mutex` without regard to poison. That is safe here, because our critical
//! sections run no user code and leave no half-made state.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
