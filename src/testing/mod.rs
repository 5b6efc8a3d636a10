//! Real Redis servers on loopback, and ways to make them fail.
//!
//! The program is `redis-server` from `PATH`, or the one that the variable `QLOCK_REDIS_SERVER`
//! names. A server is marked as new when it is first started, so clients can lock on it at once.
//! After a restart or a flush it has a [quarantine](crate::ClientBuilder::quarantine), like any
//! other. Servers stop when they are dropped, and also when the test process is killed.
//!
//! ```
//! use quorumlock::{Client, testing::Servers};
//!
//! let mut servers = Servers::start(5)?;
//! let links = servers.relays()?;
//! let client = Client::connect(links.iter().map(|link| link.url()))?;
//!
//! servers[0].kill()?;
//! links[1].cut();
//! client.mutex("job").try_lock()?.release()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cluster;
mod process;
mod relay;
mod server;
mod voucher;

use std::io;
use std::ops::{Deref, DerefMut};
use std::thread;

pub use self::cluster::Cluster;
pub use self::relay::Relay;
pub use self::server::Server;

/// A group of independent servers that were started together. It dereferences to a slice of
/// [`Server`].
#[derive(Debug)]
pub struct Servers(Vec<Server>);

impl Servers {
    /// Starts `count` servers, as [`Server::start`] does.
    ///
    /// # Errors
    /// It fails as [`Server::start`] does.
    pub fn start(count: usize) -> io::Result<Servers> {
        Servers::start_with(count, &[])
    }

    /// Starts `count` servers, as [`Server::start_with`] does.
    ///
    /// # Errors
    /// It fails as [`Server::start`] does.
    pub fn start_with(count: usize, options: &[&str]) -> io::Result<Servers> {
        thread::scope(|scope| {
            let start =
                |_| thread::Builder::new().spawn_scoped(scope, || Server::start_with(options));
            let starting: Vec<_> = (0..count).map(start).collect();
            let started = starting.into_iter().map(|thread| {
                thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            started.collect::<io::Result<_>>().map(Servers)
        })
    }

    /// Returns each server's URL.
    pub fn urls(&self) -> Vec<String> {
        self.iter().map(Server::url).collect()
    }

    /// Starts a new [`Relay`] to each server. Give each client relays of its own, so that you can
    /// cut off one client and not another.
    ///
    /// # Errors
    /// It fails if a port cannot be opened.
    pub fn relays(&self) -> io::Result<Vec<Relay>> {
        self.iter().map(Server::relay).collect()
    }
}

impl Deref for Servers {
    type Target = [Server];

    fn deref(&self) -> &[Server] {
        &self.0
    }
}

impl DerefMut for Servers {
    fn deref_mut(&mut self) -> &mut [Server] {
        &mut self.0
    }
}
