//! The client, from which every lock, job and election is made.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::election::Election;
use super::guard::LockGuard;
use super::handle::ClientHandle;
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
use crate::runtime::blocking::block_on;

/// A connection to a set of independent Redis servers, which are called nodes.
///
/// Make one with [`Client::connect`] or [`Client::builder`], and then name a lock with
/// [`mutex`](Client::mutex).
///
/// Clones are cheap, and share their threads and connections. They still compete for a lock as
/// separate processes would. Each lock and guard holds a clone, and dropping the last clone closes
/// the client.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<ClientHandle>);

impl Client {
    /// Returns the lock called `name`, without taking it or sending anything.
    ///
    /// A name is any 1 to 1,024 bytes that do not contain `__quorumlock__`.
    pub fn mutex(&self, name: impl AsRef<[u8]>) -> Mutex {
        self.mutex_all([name])
    }

    /// Returns one lock on 1 to 256 names. A call takes all of the names or none, and gives one
    /// guard with one fencing token.
    ///
    /// The order of the names and any repeats do not matter. Two such locks never deadlock each
    /// other.
    pub fn mutex_all(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Mutex {
        Mutex(Lock::new(&self.0, names, Ok(Mode::Exclusive)))
    }

    /// Returns a separate lock for each of `names`. A call takes those that are free, and gives a
    /// guard for each.
    pub fn mutex_each(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> MutexEach {
        MutexEach::new(LockSettings::new(&self.0), names)
    }

    /// Returns the read-write lock called `name`. Its write lock is the same lock as the
    /// [`mutex`](Client::mutex) of that name.
    pub fn rwlock(&self, name: impl AsRef<[u8]>) -> RwLock {
        RwLock(Lock::new(&self.0, [name], Ok(Mode::Exclusive)))
    }

    /// Returns the semaphore called `name`, which lets in up to `permits` holders at once. The
    /// count is from 1 to 1,024, and all users of the name must give the same one.
    pub fn semaphore(&self, name: impl AsRef<[u8]>, permits: usize) -> Semaphore {
        Semaphore(Lock::new(&self.0, [name], Mode::permits(permits)))
    }

    /// Returns the lock called `name`, in a form that the thread which holds it can take again.
    pub fn reentrant_mutex(&self, name: impl AsRef<[u8]>) -> ReentrantMutex {
        ReentrantMutex(self.mutex(name).0)
    }

    /// Returns the job called `name`. Any number of callers may try to run it, and after one has
    /// succeeded the others skip it.
    pub fn once(&self, name: impl AsRef<[u8]>) -> Once {
        Once { lock: self.mutex(name).0, job: Job::default() }
    }

    /// Returns a list of jobs, one for each of `names`. Any number of workers can go through the
    /// same list together, with no coordinator.
    ///
    /// Each job is done as by [`once`](Client::once). The names are read only as they are needed,
    /// so the list may be of any length.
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

    /// Returns the election called `name`, with which processes choose one leader among them.
    pub fn election(&self, name: impl AsRef<[u8]>) -> Election {
        Election { lock: self.mutex(name).0, watcher: Arc::default() }
    }

    /// Turns a string from [`LockGuard::into_string`] back into a guard, with a fresh lease.
    ///
    /// The client must have the same servers and prefix as the one that made the string.
    ///
    /// # Errors
    /// - [`Lost`](crate::ErrorKind::Lost) if the lock has expired or been released since.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if too few nodes can confirm it.
    /// - [`Config`](crate::ErrorKind::Config) if `text` is not such a string.
    pub fn resume(&self, text: &str) -> Result<LockGuard, Error> {
        Ok(LockGuard::new(&self.0, block_on(resume(self.0.quorum(), text))?))
    }

    /// Returns the client's [`quarantine`](crate::ClientBuilder::quarantine) setting.
    pub fn quarantine(&self) -> Duration {
        self.0.quorum().settings.quarantine
    }

    /// Cancels every present and future lock call, on all clones of this client. Guards that are
    /// already held go on renewing, and release as usual.
    pub fn shutdown(&self) {
        self.0.shutdown.cancel();
    }

    /// Calls [`shutdown`](Client::shutdown), delivers the releases that are still outstanding, and
    /// ends the client's threads. Call it before the process exits if the client is never dropped,
    /// as when it is in a `static`.
    ///
    /// A guard that is still held counts as lost. Its key is left to expire, because its work may
    /// still be running. This waits at most the connect timeout plus three node timeouts.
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
