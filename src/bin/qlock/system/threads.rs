//! Starting threads and locking mutexes without a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, thread};

/// Starts a thread that nobody waits for.
pub fn spawn_detached(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().spawn(work).map(drop).map_err(thread_refused)
}

/// Adds to the system's error that it was a thread that could not be started.
pub fn thread_refused(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start a thread: {error}"))
}

/// Locks a mutex even after another thread's panic, because the jobs must still be looked after.
pub fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
