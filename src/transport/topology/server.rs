//! Connects to one server of a node, at whichever of its addresses works, and signs in there.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::dns::{self, NameWatch};
use super::fallback::try_each;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::transport::connection::app_tls;
use crate::transport::connection::greeting::{ConnectOptions, Greeted, Greeter};
use crate::transport::connection::handshake::HandshakeError;
use crate::transport::connection::link::Link;
use crate::transport::connection::progress::ConnectProgress;
use crate::transport::connection::socket::{self, SocketStream};
use crate::transport::url::address::{Address, Scheme};
use crate::transport::url::address_map::HostPort;
use crate::transport::url::login::Login;

/// Connects to a node's servers. One is made for each attempt to connect, and all the threads of
/// that attempt share it.
pub(super) struct Dialer {
    pub(super) address: Address,
    pub(super) options: ConnectOptions,
    /// This is the password source's answer. The source may be slow, so it is asked once for each
    /// attempt, and only after a server has accepted the connection.
    login: OnceLock<Result<Login, Fault>>,
}

/// A server that may have several IP addresses.
#[derive(Clone)]
pub(super) struct Server {
    pub(super) host_port: HostPort,
    /// The server's certificate must have one of these names. The TLS handshake asks for the first.
    pub(super) names: Vec<String>,
}

/// One IP address of a server, or a Unix socket.
pub(super) struct ServerAddress<'a> {
    dialer: &'a Dialer,
    server: Option<&'a Server>,
    /// This is `None` for a Unix socket, and where the `redis` crate looks the name up itself.
    at: Option<SocketAddr>,
    progress: &'a ConnectProgress,
}

impl Dialer {
    pub(super) fn new(address: &Address, options: &ConnectOptions) -> Arc<Dialer> {
        Arc::new(Dialer {
            address: address.clone(),
            options: options.clone(),
            login: OnceLock::new(),
        })
    }

    /// Does `work` at the first of the server's addresses where it succeeds.
    pub(super) fn try_addresses<T: Send + 'static>(
        self: &Arc<Dialer>,
        server: &Server,
        progress: &ConnectProgress,
        work: impl Fn(&ServerAddress<'_>) -> Result<T, Fault> + Send + Sync + 'static,
    ) -> Result<T, Fault> {
        if let Scheme::AppTls(_) = self.address.scheme {
            return work(&ServerAddress { dialer: self, server: Some(server), at: None, progress });
        }
        let mut addresses = dns::addresses(&server.host_port)?;
        let turn = self.options.turn % addresses.len();
        addresses.rotate_left(turn);
        let (dialer, server) = (Arc::clone(self), server.clone());
        let timeout = self.options.connect_timeout;
        let mut worked = try_each(addresses, timeout, None, progress, move |at, progress| {
            work(&ServerAddress { dialer: &dialer, server: Some(&server), at: Some(*at), progress })
        })?;
        Ok(worked.swap_remove(0).1)
    }

    pub(super) fn unix_socket<'a>(&'a self, progress: &'a ConnectProgress) -> ServerAddress<'a> {
        ServerAddress { dialer: self, server: None, at: None, progress }
    }
}

impl ServerAddress<'_> {
    /// Opens a link without signing in, because a Sentinel and a primary have different logins.
    pub(super) fn connect(&self) -> Result<Link, Fault> {
        let Dialer { address, options, .. } = self.dialer;
        let timeout = options.connect_timeout;
        let no_tls = || Fault::new(NodeErrorKind::Tls, "TLS is not set up");
        let mut link = match (&address.scheme, self.server, self.at) {
            (Scheme::Unix(path), ..) => Link::over(socket::unix(path)?),
            (Scheme::AppTls(settings), Some(server), _) => {
                Link::over(app_tls::connect(settings, &server.host_port, timeout)?)
            }
            (Scheme::Tcp, _, Some(at)) => Link::over(SocketStream::new(socket::tcp(at, timeout)?)),
            #[cfg(feature = "tls")]
            (Scheme::Tls, Some(server), Some(at)) => {
                let tls = address.tls.as_ref().ok_or_else(no_tls)?;
                let socket = socket::tcp(at, timeout)?;
                let part = "the TLS handshake (a port without TLS needs redis://)";
                let secure = |_: &ConnectProgress| tls.secure(socket, &server.names, timeout);
                Link::over(SocketStream::new(self.progress.during(part, secure)?))
            }
            _ => return Err(no_tls()),
        };
        link.stream.set_timeout(timeout)?;
        Ok(link)
    }

    pub(super) fn greet(&self) -> Result<Greeted, Fault> {
        let (Dialer { address, options, .. }, link) = (self.dialer, self.connect()?);
        let greeter = Greeter {
            login: self.login()?,
            database: address.database,
            topology: &address.topology,
            waits_for_replicas: address.min_replicas.is_some_and(|count| count > 0),
            refused_commands: &address.learned.refused_commands,
            options,
        };
        let mut greeted =
            greeter.greet(link, &|| self.connect()).map_err(|error| self.explain(error))?;
        address.learned.has_signed_in.store(true, Relaxed);
        if let Greeted::Primary(session) = &mut greeted {
            session.link.part = self.progress.part();
            if let Some(mut name) = self
                .server
                .zip(self.at)
                .and_then(|(server, at)| NameWatch::new(&server.host_port, at))
            {
                session.primary_checks.push(Box::new(move || name.check()));
            }
        }
        Ok(greeted)
    }

    fn login(&self) -> Result<&Login, Fault> {
        let Dialer { address, login, .. } = self.dialer;
        let Some(source) = &address.source else { return Ok(&address.login) };
        self.progress.at("the password source", |_| {
            let login =
                login.get_or_init(|| address.login.with_password_from(source, &address.name));
            login.as_ref().map_err(Fault::clone)
        })
    }

    /// Improves the fault of a failed handshake with what else we know of the node.
    fn explain(&self, HandshakeError { fault, may_want_tls }: HandshakeError) -> Fault {
        let address = &self.dialer.address;
        // When a password is rotated, the server and the password source get the new one at
        // different moments. So if a login has worked before, waiting may help.
        if fault.kind == NodeErrorKind::Auth
            && address.source.is_some()
            && address.learned.has_signed_in.load(Relaxed)
        {
            return fault.passing();
        }
        match (&address.scheme, self.at) {
            (Scheme::Tcp, Some(at)) if may_want_tls => self.suggest_tls(fault, at),
            _ => fault,
        }
    }

    #[cfg(feature = "tls")]
    fn suggest_tls(&self, fault: Fault, at: SocketAddr) -> Fault {
        match crate::transport::tls::is_spoken(at, self.dialer.options.node_timeout) {
            true => Fault::new(NodeErrorKind::Tls, "it speaks TLS: start its URL with rediss://"),
            false => fault,
        }
    }

    #[cfg(not(feature = "tls"))]
    fn suggest_tls(&self, fault: Fault, _: SocketAddr) -> Fault {
        fault.with_hint("a port with TLS needs rediss:// and quorumlock's `tls` feature")
    }
}
