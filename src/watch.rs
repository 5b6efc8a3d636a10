//! Observing a guard from other threads.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::clock::Moment;
use crate::error::Error;
use crate::lease::Lease;

/// Tells whether a [`LockGuard`](crate::LockGuard) still holds its lock. It keeps neither the lock
/// nor the client alive, and to a watch a released lock is a lost one.
#[derive(Clone)]
pub struct Watch(Arc<Lease>);

impl Watch {
    pub(crate) fn new(lease: Arc<Lease>) -> Watch {
        Watch(lease)
    }

    /// As [`LockGuard::check`](crate::LockGuard::check).
    ///
    /// # Errors
    /// [`Lost`](crate::ErrorKind::Lost) once the lock is lost or released.
    pub fn check(&self) -> Result<(), Error> {
        self.0.valid_until().map(drop)
    }

    /// As [`LockGuard::remaining`](crate::LockGuard::remaining).
    pub fn remaining(&self) -> Duration {
        self.0.remaining()
    }

    /// Returns `true` as soon as the lock is lost or released, or `false` after `timeout`.
    pub fn wait_lost(&self, timeout: Duration) -> bool {
        self.0.wait_lost(Moment::now() + timeout)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch")
            .field("name", &format_args!("{}", self.0.name()))
            .field("remaining", &self.remaining())
            .finish()
    }
}
