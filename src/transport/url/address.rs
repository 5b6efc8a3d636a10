//! Where a node is, and how to sign in to it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use redis::{ConnectionAddr, ConnectionInfo};

use super::address_map::{AddressMap, HostPort};
use super::login::{Login, Source};
use crate::transport::connection::handshake::Refusals;
#[cfg(feature = "tls")]
use crate::transport::tls::Tls;

#[derive(Clone)]
pub(crate) struct Address {
    /// `host:port`, with `/service` after it for a Sentinel group; or a socket's path.
    pub(crate) name: Arc<str>,
    pub(crate) scheme: Scheme,
    /// There is none for a Unix socket.
    pub(crate) hosts: Vec<HostPort>,
    pub(crate) topology: Topology,
    pub(crate) database: i64,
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
    pub(crate) learned: Arc<Learned>,
}

/// What carries a connection.
#[derive(Clone)]
pub(crate) enum Scheme {
    Tcp,
    Tls,
    Unix(PathBuf),
    /// The `redis` crate connects, with TLS settings of the application's that only it can read.
    AppTls(Box<ConnectionInfo>),
}

/// What the URL's hosts are.
#[derive(Clone, Debug)]
pub(crate) enum Topology {
    /// The server itself, or one member of a cluster.
    Direct,
    /// A primary and its replicas, in any order.
    Members,
    Sentinel(Service),
    Cluster,
}

/// What to ask Sentinels for, and how to sign in to them.
#[derive(Clone, Debug)]
pub(crate) struct Service {
    pub(crate) name: String,
    pub(crate) login: Login,
}

/// What a node's earlier connections have shown. The votes of one cluster share it.
#[derive(Default)]
pub(crate) struct Learned {
    /// The host that last led to the primary.
    pub(crate) host: AtomicUsize,
    pub(crate) has_signed_in: AtomicBool,
    pub(crate) refusals: Refusals,
    /// The members of its cluster that others have pointed to, newest first. They outlive the URL's hosts.
    pub(crate) members: Mutex<Vec<HostPort>>,
}

impl Address {
    /// Whether it needs our own TLS settings.
    #[cfg(feature = "tls")]
    pub(crate) fn uses_tls(&self) -> bool {
        matches!(self.scheme, Scheme::Tls)
    }

    /// Whether the user has turned the check of its certificate off.
    pub(crate) fn is_unverified(&self) -> bool {
        match &self.scheme {
            Scheme::AppTls(server) => {
                matches!(server.addr(), ConnectionAddr::TcpTls { insecure: true, .. })
            }
            #[cfg(feature = "tls")]
            Scheme::Tls => self.tls.as_ref().is_some_and(|tls| tls.trusts_anyone()),
            _ => false,
        }
    }
}
