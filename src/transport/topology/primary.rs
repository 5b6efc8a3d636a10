//! Finds the primary that stands behind a node, starting from the hosts in its URL.
//!
//! | topology | how a host leads to the primary |
//! |---|---|
//! | `Direct` | The host is the primary, or points to it with `MOVED`. |
//! | `Replicated` | All hosts are greeted, and exactly one server must be a primary. |
//! | `Sentinel` | The host is asked for the primary's address. |
//! | `Cluster` | The host has our keys, or points with `MOVED` to the member that has. |

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::fallback::try_each;
use super::sentinel::Sentinel;
use super::server::{Dialer, Server, ServerAddress};
use crate::format::fault::{Fault, NodeErrorKind};
use crate::sync::lock;
use crate::transport::connection::greeting::{ConnectOptions, Greeted};
use crate::transport::connection::progress::ConnectProgress;
use crate::transport::connection::session::Session;
use crate::transport::pool::Dial;
use crate::transport::url::address::{Address, SentinelService, Topology};
use crate::transport::url::address_map::HostPort;

/// A cluster's members may disagree for a moment, and so pass a client on more than once.
const MOST_HOPS: usize = 3;
/// Only this many of a cluster's members are remembered, because each may have to be tried.
const MOST_MEMBERS: usize = 5;

impl Dial for Address {
    /// Tries the host that worked last time first, so that a dead one delays only one connection.
    fn dial(&self, options: &ConnectOptions, progress: &ConnectProgress) -> Result<Session, Fault> {
        let dialer = Dialer::new(self, options);
        if self.hosts.is_empty() {
            return over_unix_socket(&dialer.unix_socket(progress));
        }
        let mut hosts = self.hosts.clone();
        hosts.rotate_left((self.learned.host.load(Relaxed) + options.turn) % self.hosts.len());
        let members = lock(&self.learned.members).clone();
        hosts.extend(members.into_iter().filter(|member| !self.hosts.contains(member)));
        // One host does not say whether another is a primary too, so each of them must be asked.
        let wait_for_rest = matches!(self.topology, Topology::Replicated)
            .then(|| options.node_timeout.min(options.connect_timeout / 4));
        let try_host = move |host: &HostPort, progress: &ConnectProgress| {
            let address = &dialer.address;
            match &address.topology {
                Topology::Sentinel(service) => through_sentinel(&dialer, host, service, progress),
                _ if address.hosts.contains(host) => {
                    follow(&dialer, address.given(host), 0, progress)
                }
                _ => follow(&dialer, address.announced(host), 0, progress),
            }
        };
        let found = try_each(hosts, options.connect_timeout, wait_for_rest, progress, try_host)?;
        let (host, session) = only_primary(found)?;
        let position = self.hosts.iter().position(|other| *other == host);
        self.learned.host.store(position.unwrap_or(0), Relaxed);
        Ok(session)
    }
}

impl Address {
    /// Returns the server for one of the URL's hosts.
    fn given(&self, host: &HostPort) -> Server {
        let name = self.server_name.as_ref().unwrap_or(&host.host);
        Server { host_port: host.clone(), names: vec![name.clone()] }
    }

    /// Returns the server that a Sentinel or a cluster has pointed to. They mostly announce an IP
    /// address that is in no certificate, so the names of the URL's hosts are accepted too.
    fn announced(&self, announced: &HostPort) -> Server {
        let mut names: Vec<_> = [announced]
            .into_iter()
            .chain(&self.hosts)
            .map(|host_port| host_port.host.clone())
            .collect();
        names.sort_by_key(|name| name.parse::<IpAddr>().is_ok());
        Server {
            host_port: self.map.reachable(announced),
            names: self.server_name.clone().map_or(names, |name| vec![name]),
        }
    }
}

/// Fails if the hosts led to two different primaries, because each would grant the same lock.
fn only_primary(mut found: Vec<(HostPort, Session)>) -> Result<(HostPort, Session), Fault> {
    let (host, session) = found.swap_remove(0);
    match found.iter().find(|(_, other)| !other.greeting.is_same_server_as(&session.greeting)) {
        None => Ok((host, session)),
        // The fault may pass by itself. An old primary that comes back after a failover still acts
        // as a primary until it is demoted.
        Some((other, _)) => {
            let message = format!(
                "{host} and {other} are both primaries: give each independent server as a URL of its own"
            );
            Err(Fault::new(NodeErrorKind::Unsuitable, message).passing())
        }
    }
}

fn over_unix_socket(target: &ServerAddress<'_>) -> Result<Session, Fault> {
    match target.greet()? {
        Greeted::Primary(session) => Ok(*session),
        Greeted::Moved(_) => {
            let message =
                "another member of its cluster has our keys: give it as redis+cluster://host:port";
            Err(Fault::new(NodeErrorKind::Unsuitable, message))
        }
    }
}

/// Greets `server`, and follows it if it points to another member of its cluster.
fn follow(
    dialer: &Arc<Dialer>,
    server: Server,
    hops: usize,
    progress: &ConnectProgress,
) -> Result<Session, Fault> {
    let owner = match dialer.try_addresses(&server, progress, |target| target.greet())? {
        Greeted::Primary(session) => return Ok(*session),
        Greeted::Moved(owner) if hops < MOST_HOPS => owner,
        Greeted::Moved(_) => {
            let message = "the cluster's members disagree on which has our keys";
            return Err(Fault::new(NodeErrorKind::Server, message));
        }
    };
    let (host, port) = owner.rsplit_once(':').ok_or_else(Fault::protocol)?;
    let port = port.parse().map_err(|_| Fault::protocol())?;
    // Redis leaves the host empty to mean the host that we are talking to.
    let owner = HostPort::new(if host.is_empty() { &server.host_port.host } else { host }, port);
    let session = go_to(dialer, "its member", &owner, hops + 1, progress)?;
    if dialer.address.votes.is_some() {
        let mut members = lock(&dialer.address.learned.members);
        members.retain(|member| *member != owner);
        members.insert(0, owner);
        members.truncate(MOST_MEMBERS);
    }
    Ok(session)
}

/// Connects to a server that another has announced. Errors call it by its `role`.
fn go_to(
    dialer: &Arc<Dialer>,
    role: &str,
    announced: &HostPort,
    hops: usize,
    progress: &ConnectProgress,
) -> Result<Session, Fault> {
    let server = dialer.address.announced(announced);
    let part = match &server.host_port {
        host_port if host_port == announced => format!("{role} {host_port}"),
        host_port => format!("{role} {announced}, mapped to {host_port}"),
    };
    progress
        .at(&part, |progress| follow(dialer, server, hops, progress))
        .map_err(Fault::of_announced)
}

fn through_sentinel(
    dialer: &Arc<Dialer>,
    host: &HostPort,
    service: &SentinelService,
    progress: &ConnectProgress,
) -> Result<Session, Fault> {
    // The user's `tls_server_name` may be only the primary's, so the Sentinel's own name is
    // accepted too.
    let mut server = dialer.address.given(host);
    server.names.push(host.host.clone());
    let (service, timeout) = (service.clone(), dialer.options.node_timeout);
    let ask = move |target: &ServerAddress<'_>| Sentinel::ask(target.connect()?, &service, timeout);
    let mut sentinel =
        progress.at("its Sentinel", |progress| dialer.try_addresses(&server, progress, ask))?;
    let mut session = go_to(dialer, "its primary", &sentinel.primary, 0, progress)?;
    session.primary_checks.push(Box::new(move || sentinel.check()));
    Ok(session)
}
