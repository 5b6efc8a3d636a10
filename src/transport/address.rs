//! Where a node is, and how to sign in to it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use redis::{ConnectionAddr, ConnectionInfo};

use super::login::{Login, Source};
use super::map::{AddressMap, Place};
use super::opening::Dialect;
#[cfg(feature = "tls")]
use super::tls::Tls;

#[derive(Clone)]
pub(crate) struct Address {
    /// `host:port`, with `/service` after it for a Sentinel group; or a socket's path.
    pub(crate) name: Arc<str>,
    pub(super) way: Way,
    /// There is none for a Unix socket.
    pub(super) hosts: Vec<Place>,
    pub(super) route: Route,
    pub(super) database: i64,
    pub(crate) login: Login,
    /// Where the password comes from, if the login has none.
    pub(crate) source: Option<Source>,
    pub(crate) min_replicas: Option<u8>,
    /// How many nodes its cluster gives, if this is one of them.
    pub(crate) votes: Option<usize>,
    pub(crate) map: Arc<AddressMap>,
    /// The name that the certificate must have, in place of the host's.
    pub(crate) server_name: Option<String>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<Arc<Tls>>,
    pub(super) learned: Arc<Learned>,
}

/// What carries a connection.
#[derive(Clone)]
pub(super) enum Way {
    Tcp,
    Tls,
    Unix(PathBuf),
    /// The `redis` crate connects, with TLS settings of the application's that only it can read.
    Borrowed(Box<ConnectionInfo>),
}

/// What the URL's hosts are.
#[derive(Clone, Debug)]
pub(super) enum Route {
    /// The server itself, or one member of a cluster.
    Direct,
    /// A primary and its replicas, in any order.
    Members,
    Sentinel(Service),
    Cluster,
}

/// What to ask Sentinels for, and how to sign in to them.
#[derive(Clone, Debug)]
pub(super) struct Service {
    pub(super) name: String,
    pub(super) login: Login,
}

/// What a node's earlier connections have shown. The votes of one cluster share it.
#[derive(Default)]
pub(super) struct Learned {
    /// The host that last led to the primary.
    pub(super) host: AtomicUsize,
    pub(super) has_signed_in: AtomicBool,
    pub(super) dialect: Dialect,
    /// The members of its cluster that others have pointed to, newest first. They outlive the URL's hosts.
    pub(super) members: Mutex<Vec<Place>>,
}

impl Address {
    /// Whether it needs our own TLS settings.
    #[cfg(feature = "tls")]
    pub(crate) fn uses_tls(&self) -> bool {
        matches!(self.way, Way::Tls)
    }

    /// Whether the user has turned the check of its certificate off.
    pub(crate) fn is_unverified(&self) -> bool {
        match &self.way {
            Way::Borrowed(server) => {
                matches!(server.addr(), ConnectionAddr::TcpTls { insecure: true, .. })
            }
            #[cfg(feature = "tls")]
            Way::Tls => self.tls.as_ref().is_some_and(|tls| tls.trusts_anyone()),
            _ => false,
        }
    }
}
