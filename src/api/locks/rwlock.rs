//! The lock for many readers or one writer.

use std::sync::Arc;
use std::time::Duration;

use super::lock::Lock;
use crate::api::guard::LockGuard;
use crate::format::target::{Mode, Target};
use crate::protocol::error::Error;

/// A named lock that any number of readers hold together, or one writer holds alone.
///
/// Each reader has a lease of its own. A reader waits behind the writers that came before it, so
/// writers do not starve, and a thread that reads twice can deadlock with a writer between.
#[derive(Clone, Debug)]
#[must_use = "an RwLock holds nothing until one of its lock methods is called"]
pub struct RwLock(pub(crate) Lock);

impl RwLock {
    settings!();
    verbs!("a read lock": read, try_read, try_read_for, try_read_until, with_read -> LockGuard = RwLock::share);
    verbs!("the write lock": write, try_write, try_write_for, try_write_until, with_write -> LockGuard = |this, timeout| this.0.take(timeout));

    fn share(&self, timeout: Duration) -> Result<LockGuard, Error> {
        let names = self.0.target()?.names.clone();
        self.0.take_as(&Arc::new(Target { names, mode: Mode::Read }), timeout)
    }
}
