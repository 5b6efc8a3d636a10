//! The handle that everything starts from.

use std::fmt;
use std::sync::Arc;

use crate::builder::ClientBuilder;
use crate::engine::{Engine, Running};
use crate::error::Error;
use crate::mutex::Mutex;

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
    /// TLS, `unix:///path[?db=…&user=…&pass=…]`, or a bare `host:port`.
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
        Mutex::new(self.clone(), name.as_ref())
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
