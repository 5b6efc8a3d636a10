//! One attempt to connect to a node: reaching any one of its servers, and signing in there.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::address::{Address, Way};
use super::borrowed;
use super::greeting::{Greeted, Greeter, Options};
use super::link::Link;
use super::login::Login;
use super::lookup::{self, Name};
use super::map::Place;
use super::opening::Unopened;
use super::progress::Progress;
use super::race::{Rules, race};
use super::socket::{self, Wire};
use crate::format::fault::{Fault, NodeErrorKind};

pub(super) struct Attempt {
    pub(super) address: Address,
    pub(super) options: Options,
    /// What the password source gave. It is asked once, and only when a server is there.
    login: OnceLock<Result<Login, Fault>>,
}

/// A server to connect to.
#[derive(Clone)]
pub(super) struct Server {
    pub(super) place: Place,
    /// Its certificate must have one of these. The first is sent to it.
    pub(super) names: Vec<String>,
}

/// One address of a server, or a Unix socket.
pub(super) struct Door<'a> {
    attempt: &'a Attempt,
    server: Option<&'a Server>,
    /// None where the `redis` crate looks the name up.
    at: Option<SocketAddr>,
    progress: &'a Progress,
}

impl Attempt {
    pub(super) fn new(address: &Address, options: &Options) -> Arc<Attempt> {
        Arc::new(Attempt {
            address: address.clone(),
            options: options.clone(),
            login: OnceLock::new(),
        })
    }

    /// Does `work` at the first of the server's addresses where it succeeds.
    pub(super) fn visit<T: Send + 'static>(
        self: &Arc<Attempt>,
        server: &Server,
        progress: &Progress,
        work: impl Fn(&Door<'_>) -> Result<T, Fault> + Send + Sync + 'static,
    ) -> Result<T, Fault> {
        if let Way::Borrowed(_) = self.address.way {
            return work(&Door { attempt: self, server: Some(server), at: None, progress });
        }
        let mut addresses = lookup::addresses(&server.place)?;
        let turn = self.options.turn % addresses.len();
        addresses.rotate_left(turn);
        let (attempt, server) = (Arc::clone(self), server.clone());
        let rules = Rules { timeout: self.options.connect_timeout, hears_all: None };
        let mut won = race(addresses, rules, progress, move |at, progress| {
            work(&Door { attempt: &attempt, server: Some(&server), at: Some(*at), progress })
        })?;
        Ok(won.swap_remove(0).1)
    }

    pub(super) fn unix_socket<'a>(&'a self, progress: &'a Progress) -> Door<'a> {
        Door { attempt: self, server: None, at: None, progress }
    }
}

impl Door<'_> {
    pub(super) fn connect(&self) -> Result<Link, Fault> {
        let Attempt { address, options, .. } = self.attempt;
        let timeout = options.connect_timeout;
        let no_tls = || Fault::new(NodeErrorKind::Tls, "TLS is not set up");
        let mut link = match (&address.way, self.server, self.at) {
            (Way::Unix(path), ..) => Link::over(socket::unix(path)?),
            (Way::Borrowed(like), Some(server), _) => {
                Link::over(borrowed::connect(like, &server.place, timeout)?)
            }
            (Way::Tcp, _, Some(at)) => Link::over(Wire::new(socket::tcp(at, timeout)?)),
            #[cfg(feature = "tls")]
            (Way::Tls, Some(server), Some(at)) => {
                let tls = address.tls.as_ref().ok_or_else(no_tls)?;
                let socket = socket::tcp(at, timeout)?;
                let part = "the TLS handshake (a port without TLS needs redis://)";
                let secure = |_: &Progress| tls.secure(socket, &server.names, timeout);
                Link::over(Wire::new(self.progress.during(part, secure)?))
            }
            _ => return Err(no_tls()),
        };
        link.stream.set_timeout(timeout)?;
        Ok(link)
    }

    pub(super) fn greet(&self) -> Result<Greeted, Fault> {
        let (Attempt { address, options, .. }, link) = (self.attempt, self.connect()?);
        let greeter = Greeter {
            login: self.login()?,
            database: address.database,
            route: &address.route,
            waits_for_replicas: address.min_replicas.is_some_and(|count| count > 0),
            dialect: &address.learned.dialect,
            options,
        };
        let mut greeted =
            greeter.greet(link, &|| self.connect()).map_err(|unopened| self.explain(unopened))?;
        address.learned.has_signed_in.store(true, Relaxed);
        if let Greeted::Primary(session) = &mut greeted {
            session.link.part = self.progress.part();
            if let Some(mut name) =
                self.server.zip(self.at).and_then(|(server, at)| Name::new(&server.place, at))
            {
                session.route_checks.push(Box::new(move || name.check()));
            }
        }
        Ok(greeted)
    }

    fn login(&self) -> Result<&Login, Fault> {
        let Attempt { address, login, .. } = self.attempt;
        let Some(source) = &address.source else { return Ok(&address.login) };
        self.progress.at("the password source", |_| {
            let login = login.get_or_init(|| address.login.renewed(source, &address.name));
            login.as_ref().map_err(Fault::clone)
        })
    }

    fn explain(&self, Unopened { fault, is_mute }: Unopened) -> Fault {
        let address = &self.attempt.address;
        // During a rotation, the server and the source change at different moments.
        if fault.kind == NodeErrorKind::Auth
            && address.source.is_some()
            && address.learned.has_signed_in.load(Relaxed)
        {
            return fault.passing();
        }
        match (&address.way, self.at) {
            (Way::Tcp, Some(at)) if is_mute => self.suggest_tls(fault, at),
            _ => fault,
        }
    }

    #[cfg(feature = "tls")]
    fn suggest_tls(&self, fault: Fault, at: SocketAddr) -> Fault {
        match super::tls::is_spoken(at, self.attempt.options.node_timeout) {
            true => Fault::new(NodeErrorKind::Tls, "it speaks TLS: start its URL with rediss://"),
            false => fault,
        }
    }

    #[cfg(not(feature = "tls"))]
    fn suggest_tls(&self, fault: Fault, _: SocketAddr) -> Fault {
        fault.with_hint("a port with TLS needs rediss:// and quorumlock's `tls` feature")
    }
}
