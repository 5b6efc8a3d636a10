//! The handle that everything starts from.

use std::fmt;
use std::sync::Arc;

use crate::builder::ClientBuilder;
use crate::engine::{Engine, Running};
use crate::error::Error;
use crate::guard::LockGuard;
use crate::lease::Lease;
use crate::locks::{Lock, Mutex, ReentrantMutex, RwLock, Semaphore};
use crate::node::NodeReport;
use crate::status::{self, ForceRelease, Status};
use crate::target::Mode;

/// A connection to a set of independent Redis servers.
///
/// Clones are cheap and share threads and connections, but contend for a lock like separate
/// processes. Locks and guards hold a clone. Dropping the last one closes the client.
#[derive(Clone)]
pub struct Client(Arc<Running>);

impl Client {
    pub(crate) fn new(running: Running) -> Client {
        Client(Arc::new(running))
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Connects to 1 to 15 nodes with the default settings. Use an odd number.
    ///
    /// A URL is `redis://[user:password@]host[:port][/database]`, the same with `rediss://` for
    /// TLS, `unix:///path[?db=…&user=…&pass=…]`, or a bare `host:port`. A Sentinel group is one node,
    /// as `redis+sentinel://host:port+host:port/service`, and so is a Redis Cluster, as
    /// `redis+cluster://host:port+host:port`: see `docs/servers.md`.
    ///
    /// # Errors
    /// As for [`ClientBuilder::connect`].
    pub fn connect(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Client, Error> {
        Client::builder(urls).connect()
    }

    /// Starts a builder for the nodes at `urls`.
    pub fn builder(urls: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
        ClientBuilder::new(urls)
    }

    /// Connects to the nodes in the variable `QLOCK_NODES` with the default settings.
    ///
    /// # Errors
    /// As for [`ClientBuilder::from_env`] and [`ClientBuilder::connect`].
    pub fn from_env() -> Result<Client, Error> {
        ClientBuilder::from_env()?.connect()
    }

    /// The lock called `name`: any 1 to 1,024 bytes without `__quorumlock__`. This sends nothing.
    pub fn mutex(&self, name: impl AsRef<[u8]>) -> Mutex {
        self.mutex_all([name])
    }

    /// A lock on 1 to 256 names at once: all or none, with one guard and one fencing token.
    ///
    /// Order and repeats do not matter, and two such locks never deadlock each other.
    pub fn mutex_all(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Mutex {
        Mutex(Lock::new(self, names, Ok(Mode::Exclusive)))
    }

    /// The read-write lock called `name`. Its write side is [`mutex`](Client::mutex) of the same name.
    pub fn rwlock(&self, name: impl AsRef<[u8]>) -> RwLock {
        RwLock(Lock::new(self, [name], Ok(Mode::Exclusive)))
    }

    /// The semaphore called `name`, with 1 to 1,024 permits. All its users must give the same count.
    pub fn semaphore(&self, name: impl AsRef<[u8]>, permits: usize) -> Semaphore {
        Semaphore(Lock::new(self, [name], Mode::permits(permits)))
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
        Ok(LockGuard::new(self.clone(), Lease::resume(self.engine(), text)?))
    }

    /// Who holds `name` and who waits for it. This asks every node, and waits for each up to its timeouts.
    ///
    /// # Errors
    /// [`Unavailable`](crate::ErrorKind::Unavailable) without a majority, and
    /// [`Config`](crate::ErrorKind::Config) for a bad name.
    pub fn status(&self, name: impl AsRef<[u8]>) -> Result<Status, Error> {
        status::of_name(&self.engine().quorum, name.as_ref())
    }

    /// The held locks whose names match the glob `pattern`, such as `report-*`, in the order of their names.
    ///
    /// It uses `SCAN`, so it never blocks a server. Another program's key is listed as a foreign
    /// holder if it has an expiry.
    ///
    /// # Errors
    /// As for [`status`](Client::status).
    pub fn list(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Status>, Error> {
        status::of_pattern(&self.engine().quorum, pattern.as_ref())
    }

    /// Prepares to take the lock `name` away from its holders.
    pub fn force_release(&self, name: impl AsRef<[u8]>) -> ForceRelease {
        ForceRelease::new(self.clone(), name.as_ref())
    }

    /// What each node says of its fitness for locking, in the order of configuration.
    ///
    /// It takes no lock, and works without a majority if the client is [lazy](ClientBuilder::lazy).
    pub fn examine(&self) -> Vec<NodeReport> {
        self.engine().quorum.examine()
    }

    /// Cancels every present and future lock call, on all clones. Guards go on renewing, and
    /// release as usual.
    pub fn shutdown(&self) {
        self.engine().shutdown.cancel();
    }

    /// Shuts down, delivers the releases that are still queued, and ends the client's threads.
    /// Call it before exit for a client that is never dropped, such as one in a `static`.
    ///
    /// A guard that is still held counts as lost. Its key is left to expire, because its work may
    /// still be running. This waits at most the connect timeout and twice the node timeout.
    pub fn close(&self) {
        self.0.close();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes: Vec<_> = self.engine().quorum.nodes().iter().map(|node| node.name()).collect();
        f.debug_struct("Client").field("nodes", &nodes).finish_non_exhaustive()
    }
}
