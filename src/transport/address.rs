//! Where a node is, and how to sign in to it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use redis::{ConnectionAddr, ConnectionInfo};

/// Text that `Debug` does not show.
#[derive(Clone)]
pub(crate) struct Secret<T = String>(pub(crate) T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Login {
    /// Hidden too: in `redis://word@host`, the word is often meant as the password.
    pub(crate) username: Option<Secret>,
    pub(crate) password: Option<Secret>,
}

#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// `host:port`, with `/service` after it for a Sentinel group; or a socket's path.
    pub(crate) name: Arc<str>,
    /// The transport alone: signing in and choosing the database are part of our own greeting.
    pub(super) transport: ConnectionInfo,
    pub(super) route: Route,
    /// The further Sentinels or cluster members, and which host last led to the primary.
    pub(super) others: Vec<(String, u16)>,
    pub(super) last_used: Arc<AtomicUsize>,
    pub(super) database: i64,
    pub(crate) login: Login,
    pub(crate) min_replicas: Option<u8>,
}

/// What the URL's hosts are.
#[derive(Clone, Debug)]
pub(crate) enum Route {
    /// The server itself, or one member of a cluster.
    Direct,
    Sentinel(Service),
    Cluster,
}

/// What to ask Sentinels for, and how to sign in to them.
#[derive(Clone, Debug)]
pub(crate) struct Service {
    pub(super) name: String,
    pub(super) login: Login,
}

impl Address {
    /// Another host, reached in the same way.
    pub(super) fn elsewhere(&self, host: &str, port: u16) -> ConnectionInfo {
        moved(&self.transport, host, port)
    }
}

/// `server` at another place. An empty host means the same one.
pub(super) fn moved(server: &ConnectionInfo, to_host: &str, to_port: u16) -> ConnectionInfo {
    let mut place = server.addr().clone();
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut place
    {
        *port = to_port;
        if !to_host.is_empty() {
            to_host.clone_into(host);
        }
    }
    server.clone().set_addr(place)
}
