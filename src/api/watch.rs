//! Observing a guard from other threads.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::clock;
use crate::protocol::error::Error;
use crate::runtime::blocking::{SystemClock, block_on};
use crate::runtime::timer::Held;

/// A handle that tells any thread whether a [`LockGuard`](crate::LockGuard) still holds its lock.
/// [`LockGuard::watch`](crate::LockGuard::watch) makes one.
///
/// It keeps neither the lock nor the client alive. It reports a lock that was released as lost.
#[derive(Clone)]
pub struct Watch(pub(super) Arc<Held>);

impl Watch {
    /// Checks that the lock is still held, as [`LockGuard::check`](crate::LockGuard::check) does.
    ///
    /// # Errors
    /// The error is [`Lost`](crate::ErrorKind::Lost) once the lock is lost or released.
    pub fn check(&self) -> Result<(), Error> {
        self.0.lease.valid_until(&SystemClock).map(drop)
    }

    /// Returns how long the lock is sure to be held, as
    /// [`LockGuard::remaining`](crate::LockGuard::remaining) does.
    pub fn remaining(&self) -> Duration {
        self.0.lease.remaining(&SystemClock)
    }

    /// Returns `true` as soon as the lock is lost or released, or `false` after `timeout`.
    pub fn wait_lost(&self, timeout: Duration) -> bool {
        block_on(self.0.lease.wait_lost(&SystemClock, clock::now() + timeout))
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
