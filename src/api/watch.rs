//! Observing a guard from other threads.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::clock;
use crate::protocol::error::Error;
use crate::runtime::park::{SystemTime, block_on};
use crate::runtime::timer::Held;

/// Tells whether a [`LockGuard`](crate::LockGuard) still holds its lock. It keeps neither the lock
/// nor the client alive, and to a watch a released lock is a lost one.
#[derive(Clone)]
pub struct Watch(Arc<Held>);

impl Watch {
    pub(crate) fn new(held: Arc<Held>) -> Watch {
        Watch(held)
    }

    /// As [`LockGuard::check`](crate::LockGuard::check).
    ///
    /// # Errors
    /// [`Lost`](crate::ErrorKind::Lost) once the lock is lost or released.
    pub fn check(&self) -> Result<(), Error> {
        self.0.lease.valid_until(&SystemTime).map(drop)
    }

    /// As [`LockGuard::remaining`](crate::LockGuard::remaining).
    pub fn remaining(&self) -> Duration {
        self.0.lease.remaining(&SystemTime)
    }

    /// Returns `true` as soon as the lock is lost or released, or `false` after `timeout`.
    pub fn wait_lost(&self, timeout: Duration) -> bool {
        block_on(self.0.lease.wait_lost(&SystemTime, clock::now() + timeout))
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch")
            .field("name", &format_args!("{}", self.0.lease.claim.target))
            .field("remaining", &self.remaining())
            .finish()
    }
}
