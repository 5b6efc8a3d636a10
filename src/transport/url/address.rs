//! Says where a node is and how to sign in to it. Its URL and the builder's settings fill this in.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use redis::{ConnectionAddr, ConnectionInfo};

use super::address_map::{AddressMap, HostPort};
use super::login::{Login, Source};
use crate::transport::connection::handshake::RefusedCommands;
#[cfg(feature = "tls")]
use crate::transport::tls::Tls;

/// Everything that is needed to connect to one node.
#[derive(Clone)]
pub(crate) struct Address {
    /// Messages name the node by this. It is `host:port`, with `/service` after it for a Sentinel
    /// group, or the path of a socket.
    pub(crate) name: Arc<str>,
    pub(crate) scheme: Scheme,
    /// These are the hosts that the URL lists. A Unix socket has none.
    pub(crate) hosts: Vec<HostPort>,
    pub(crate) topology: Topology,
    pub(crate) database: i64,
    pub(crate) login: Login,
    /// If the login has no password, this is asked for one on each new connection.
    pub(crate) source: Option<Source>,
    pub(crate) min_replicas: Option<u8>,
    /// If the node is one of a cluster's `?votes=`, this is how many votes the cluster has.
    pub(crate) votes: Option<usize>,
    pub(crate) map: Arc<AddressMap>,
    /// If this is set, the certificate must have this name in place of the host's.
    pub(crate) server_name: Option<String>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<Arc<Tls>>,
    pub(crate) learned: Arc<Learned>,
}

/// The kind of socket that leads to the node.
#[derive(Clone)]
pub(crate) enum Scheme {
    Tcp,
    Tls,
    Unix(PathBuf),
    /// The application gave its own `redis` client. Only that crate can read the client's TLS
    /// settings, so it makes the connection.
    AppTls(Box<ConnectionInfo>),
}

/// Says how the URL's hosts lead to the node's primary.
#[derive(Clone, Debug)]
pub(crate) enum Topology {
    /// The host is the server itself, or one member of a cluster.
    Direct,
    /// The hosts are a primary and its replicas, in any order.
    Replicated,
    /// The hosts are Sentinels, which know the primary's address.
    Sentinel(SentinelService),
    /// The hosts are members of a cluster, which point to the one that has our keys.
    Cluster,
}

/// The name by which Sentinels know a primary, and the login for the Sentinels themselves.
#[derive(Clone, Debug)]
pub(crate) struct SentinelService {
    pub(crate) name: String,
    pub(crate) login: Login,
}

/// Remembers what earlier connections have found out, so that the next one is quicker. The votes of
/// one cluster share it.
#[derive(Default)]
pub(crate) struct Learned {
    /// This is the position of the host that last led to the primary, which is tried first.
    pub(crate) host: AtomicUsize,
    /// Once a login has worked, a refused password may only mean that it is being rotated.
    pub(crate) has_signed_in: AtomicBool,
    pub(crate) refused_commands: RefusedCommands,
    /// These are the cluster's members that we were pointed to, newest first. They keep the cluster
    /// within reach after all of the URL's hosts have been replaced.
    pub(crate) members: Mutex<Vec<HostPort>>,
}

impl Address {
    /// Returns whether the node needs the builder's TLS settings. An application's own client
    /// brings its own.
    #[cfg(feature = "tls")]
    pub(crate) fn uses_tls(&self) -> bool {
        matches!(self.scheme, Scheme::Tls)
    }

    /// Returns whether the user has turned off the check of the node's certificate.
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
