//! Many independent locks, taken and released together.

use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, slice, vec};

use super::lock::LockSettings;
use crate::api::guard::LockGuard;
use crate::format::target::Target;
use crate::protocol::call::caller::Guard;
use crate::protocol::dropping::log_if_unconfirmed;
use crate::protocol::error::Error;
use crate::protocol::time::join;
use crate::runtime::blocking::block_on;

/// A set of separate mutexes, of which one call takes all that are free.
/// [`Client::mutex_each`](crate::Client::mutex_each) makes one.
#[derive(Clone)]
#[must_use = "a MutexEach holds nothing until `try_lock` is called"]
pub struct MutexEach {
    settings: LockSettings,
    targets: Result<Vec<Arc<Target>>, Error>,
}

/// The guards of the locks that [`MutexEach::try_lock`] has won, in the order in which their names
/// were given.
///
/// Dropping this releases them all in a few round trips. A guard that is moved out of it is
/// released on its own.
#[derive(Debug)]
#[must_use = "dropping the guards releases the locks"]
pub struct Guards(Vec<LockGuard>);

impl MutexEach {
    guard_setters!(settings);

    pub(crate) fn new(
        settings: LockSettings,
        names: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> MutexEach {
        let targets = names.into_iter().map(|name| settings.handle.target(name.as_ref())).collect();
        MutexEach { settings, targets }
    }

    /// Takes each lock that is free now and that nobody waits for. About 2,000 locks share a round
    /// trip.
    ///
    /// # Errors
    /// It fails as [`Mutex::try_lock`](crate::Mutex::try_lock) does, except that a busy lock is
    /// just left out. After an error it holds none of the locks.
    pub fn try_lock(&self) -> Result<Guards, Error> {
        let targets = self.targets.as_ref().map_err(Error::clone)?;
        self.settings.call(async |caller| caller.take_each(targets).await).map(Guards)
    }
}

impl Guards {
    /// Releases all the locks. Dropping the guards does the same, but can only log an error.
    ///
    /// # Errors
    /// It returns the first error that [`LockGuard::release`] gives for any of them.
    pub fn release(self) -> Result<(), Error> {
        self.release_each().into_iter().collect()
    }

    fn release_each(&self) -> Vec<Result<(), Error>> {
        let held = self.0.iter().filter(|guard| !guard.lease().is_given_up());
        block_on(join(held.map(|guard| guard.releasing(true))))
    }
}

impl Drop for Guards {
    fn drop(&mut self) {
        for outcome in self.release_each() {
            if outcome.as_ref().is_err_and(|error| !error.is_lost()) {
                // One warning is enough, because the others would give the same cause.
                let _ = log_if_unconfirmed(self.0[0].handle().quorum(), outcome);
                return;
            }
        }
    }
}

impl Deref for Guards {
    type Target = [LockGuard];

    fn deref(&self) -> &[LockGuard] {
        &self.0
    }
}

impl IntoIterator for Guards {
    type Item = LockGuard;
    type IntoIter = vec::IntoIter<LockGuard>;

    fn into_iter(mut self) -> vec::IntoIter<LockGuard> {
        std::mem::take(&mut self.0).into_iter()
    }
}

impl<'a> IntoIterator for &'a Guards {
    type Item = &'a LockGuard;
    type IntoIter = slice::Iter<'a, LockGuard>;

    fn into_iter(self) -> slice::Iter<'a, LockGuard> {
        self.0.iter()
    }
}

impl fmt::Debug for MutexEach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.targets.as_ref().map(Vec::len);
        f.debug_struct("MutexEach").field("names", &count).field("terms", &self.settings).finish()
    }
}
