//! The handle that everything starts from.

use std::fmt;
use std::sync::Arc;

use super::force::ForceRelease;
use super::guard::LockGuard;
use super::handle::Handle;
use super::locks::lock::Lock;
use super::locks::mutex::Mutex;
use super::locks::reentrant::ReentrantMutex;
use super::locks::rwlock::RwLock;
use super::locks::semaphore::Semaphore;
use crate::format::target::Mode;
use crate::protocol::error::Error;
use crate::protocol::lease::handover::resume;
use crate::protocol::status::Status;
use crate::runtime::park::block_on;
use crate::runtime::survey;
use crate::transport::exam::NodeReport;

/// A connection to a set of independent Redis servers.
///
/// Clones are cheap and share threads and connections, but contend for a lock like separate
/// processes. Locks and guards hold a clone. Dropping the last one closes the client.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Handle>);

impl Client {
    /// The lock called `name`: any 1 to 1,024 bytes without `__quorumlock__`. This sends nothing.
    pub fn mutex(&self, name: impl AsRef<[u8]>) -> Mutex {
        self.mutex_all([name])
    }

    /// A lock on 1 to 256 names at once: all or none, with one guard and one fencing token.
    ///
    /// Order and repeats do not matter, and two such locks never deadlock each other.
    pub fn mutex_all(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Mutex {
        Mutex(Lock::new(&self.0, names, Ok(Mode::Exclusive)))
    }

    /// The read-write lock called `name`. Its write side is [`mutex`](Client::mutex) of the same name.
    pub fn rwlock(&self, name: impl AsRef<[u8]>) -> RwLock {
        RwLock(Lock::new(&self.0, [name], Ok(Mode::Exclusive)))
    }

    /// The semaphore called `name`, with 1 to 1,024 permits. All its users must give the same count.
    pub fn semaphore(&self, name: impl AsRef<[u8]>, permits: usize) -> Semaphore {
        Semaphore(Lock::new(&self.0, [name], Mode::permits(permits)))
    }

    /// The lock called `name`, in a form that the thread which holds it can take again.
    pub fn reentrant_mutex(&self, name: impl AsRef<[u8]>) -> ReentrantMutex {
        ReentrantMutex(self.mutex(name).0)
    }

    /// Turns a string from [`LockGuard::into_string`] back into a guard, with a fresh lease.
    ///
    /// The client must have the same servers and prefix as the one that made the string.
    ///
    /// # Errors
    /// [`Lost`](crate::ErrorKind::Lost) if the lock has expired or been released since,
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if too few nodes can confirm it, and
    /// [`Config`](crate::ErrorKind::Config) if `text` is not such a string.
    pub fn resume(&self, text: &str) -> Result<LockGuard, Error> {
        Ok(LockGuard::new(&self.0, block_on(resume(self.0.quorum(), text))?))
    }

    /// Who holds `name` and who waits for it. This asks every node, and waits for each up to its timeouts.
    ///
    /// # Errors
    /// [`Unavailable`](crate::ErrorKind::Unavailable) without a majority, and
    /// [`Config`](crate::ErrorKind::Config) for a bad name.
    pub fn status(&self, name: impl AsRef<[u8]>) -> Result<Status, Error> {
        survey::status(&self.0.running.engine, name.as_ref())
    }

    /// The held locks whose names match the glob `pattern`, such as `report-*`, in the order of their names.
    ///
    /// It uses `SCAN`, so it never blocks a server. Another program's key is listed as a foreign
    /// holder if it has an expiry.
    ///
    /// # Errors
    /// As for [`status`](Client::status).
    pub fn list(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Status>, Error> {
        let mut found = self.list_with_leftovers(pattern)?;
        found.retain(Status::is_held);
        Ok(found)
    }

    /// As [`list`](Client::list), and also the names that are not held but have [`leftovers`](Status::leftovers).
    ///
    /// # Errors
    /// As for [`status`](Client::status).
    pub fn list_with_leftovers(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Status>, Error> {
        survey::list(&self.0.running.engine, pattern.as_ref())
    }

    /// Prepares to take the lock `name` away from its holders.
    pub fn force_release(&self, name: impl AsRef<[u8]>) -> ForceRelease {
        ForceRelease::new(&self.0, name.as_ref())
    }

    /// What each node says of its fitness for locking, in the order of configuration.
    ///
    /// It takes no lock, and works without a majority if the client is [lazy](crate::ClientBuilder::lazy).
    pub fn examine(&self) -> Vec<NodeReport> {
        survey::examine(&self.0.running.engine)
    }

    /// Cancels every present and future lock call, on all clones. Guards go on renewing, and
    /// release as usual.
    pub fn shutdown(&self) {
        self.0.shutdown.cancel();
    }

    /// Shuts down, delivers the releases that are still queued, and ends the client's threads.
    /// Call it before exit for a client that is never dropped, such as one in a `static`.
    ///
    /// A guard that is still held counts as lost. Its key is left to expire, because its work may
    /// still be running. This waits at most the connect timeout and twice the node timeout.
    pub fn close(&self) {
        self.shutdown();
        self.0.running.close();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
