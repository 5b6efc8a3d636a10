//! The handle that everything starts from.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::election::Election;
use super::guard::LockGuard;
use super::handle::Handle;
use super::locks::each::MutexEach;
use super::locks::lock::{Lock, LockSettings};
use super::locks::mutex::Mutex;
use super::locks::reentrant::ReentrantMutex;
use super::locks::rwlock::RwLock;
use super::locks::semaphore::Semaphore;
use super::once::each::OnceEach;
use super::once::one::Once;
use crate::format::target::Mode;
use crate::protocol::error::Error;
use crate::protocol::lease::handover::resume;
use crate::protocol::once::job::Job;
use crate::runtime::park::block_on;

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

    /// The mutexes called `names`, of which a call takes whichever are free, each with a guard of its own.
    pub fn mutex_each(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> MutexEach {
        MutexEach::new(LockSettings::new(&self.0), names)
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

    /// The job called `name`, which runs until it has once succeeded.
    pub fn once(&self, name: impl AsRef<[u8]>) -> Once {
        Once { lock: self.mutex(name).0, job: Job::default() }
    }

    /// The jobs called `names`, which any number of workers go through together, with no coordinator.
    ///
    /// Each is done as by [`once`](Client::once). The names are read as they are needed, so the list may be of any length.
    ///
    /// ```
    /// # let client = quorumlock::Client::in_memory();
    /// for run in client.once_each(["bill-2031-05-ann", "bill-2031-05-bo"]) {
    ///     let run = run?;
    ///     println!("{}", run.name().escape_ascii());
    ///     run.succeed()?;
    /// }
    /// # Ok::<(), quorumlock::Error>(())
    /// ```
    pub fn once_each<I: IntoIterator<Item: AsRef<[u8]>>>(&self, names: I) -> OnceEach<I::IntoIter> {
        OnceEach::new(LockSettings::new(&self.0), names.into_iter())
    }

    /// The election called `name`.
    pub fn election(&self, name: impl AsRef<[u8]>) -> Election {
        Election { lock: self.mutex(name).0, watcher: Arc::default() }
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

    /// The client's [`quarantine`](crate::ClientBuilder::quarantine) setting.
    pub fn quarantine(&self) -> Duration {
        self.0.quorum().settings.quarantine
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
    /// still be running. This waits at most the connect timeout and three times the node timeout.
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
