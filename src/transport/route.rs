//! Finding the primary that stands behind a node: itself, a Sentinel group's, or a cluster slot's.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::{ConnectionInfo, cmd};

use super::address::{Address, Route, Service};
use super::greeting::{Greeted, Options, Session, greet};
use super::link::Link;
use super::pool::Dial;
use crate::clock;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::moment::Moment;

/// A cluster's members may disagree for a moment, and so pass a client on more than once.
const MOST_HOPS: usize = 3;
/// After a failover the old primary takes writes for a while, so a Sentinel is asked this often.
const ASK_EVERY: Duration = Duration::from_secs(1);

/// The Sentinel that named a link's server.
struct Sentinel {
    link: Link,
    service: String,
    primary: (String, u16),
    asked: Moment,
}

impl Dial for Address {
    fn dial(&self, options: &Options) -> Result<Session, Fault> {
        open(self, options)
    }
}

/// Connects to the node's primary. Of several hosts to start from, the last that worked is tried first.
fn open(address: &Address, options: &Options) -> Result<Session, Fault> {
    let (count, first) = (address.others.len() + 1, address.last_used.load(Relaxed));
    let timeout = options.connect_timeout / count as u32;
    let open_from = |turn: usize| {
        let index = (first + turn) % count;
        let host = match index.checked_sub(1).map(|other| &address.others[other]) {
            Some((host, port)) => address.elsewhere(host, *port),
            None => address.transport.clone(),
        };
        let opened = match &address.route {
            Route::Sentinel(service) => ask_sentinel(&host, service, address, options, timeout),
            Route::Direct | Route::Cluster => follow(host, address, options, timeout),
        };
        opened.inspect(|_| address.last_used.store(index, Relaxed))
    };
    // That one host is down says less than what another answered.
    (1..count).fold(open_from(0), |opened, turn| {
        opened.or_else(|earlier| {
            open_from(turn).map_err(|fault| if earlier.is_lasting() { earlier } else { fault })
        })
    })
}

fn follow(
    mut server: ConnectionInfo,
    address: &Address,
    options: &Options,
    timeout: Duration,
) -> Result<Session, Fault> {
    for _ in 0..=MOST_HOPS {
        let owner = match greet(&server, address, options, timeout)? {
            Greeted::Primary(session) => return Ok(*session),
            Greeted::Moved(owner) => owner,
        };
        let (host, port) = owner.rsplit_once(':').ok_or_else(Fault::protocol)?;
        server = super::address::moved(&server, host, port.parse().map_err(|_| Fault::protocol())?);
    }
    Err(Fault::new(NodeErrorKind::Server, "the cluster's members disagree on which has our keys"))
}

fn ask_sentinel(
    host: &ConnectionInfo,
    service: &Service,
    address: &Address,
    options: &Options,
    timeout: Duration,
) -> Result<Session, Fault> {
    let ask = || {
        let mut link = Link::connect(host, timeout)?;
        link.sign_in(&service.login, &[])?;
        let primary = primary_of(&mut link, &service.name)?;
        link.stream.set_timeout(options.node_timeout)?;
        Ok(Sentinel { link, service: service.name.clone(), primary, asked: clock::now() })
    };
    let mut sentinel = ask().map_err(|fault: Fault| fault.of("its Sentinel"))?;
    let (host, port) = &sentinel.primary;
    let mut session = follow(address.elsewhere(host, *port), address, options, timeout)
        .map_err(|fault| fault.of(&format!("its primary {host}:{port}")))?;
    session.check_route = Some(Box::new(move || sentinel.check()));
    Ok(session)
}

fn primary_of(sentinel: &mut Link, service: &str) -> Result<(String, u16), Fault> {
    let named: Option<_> =
        sentinel.query(cmd("SENTINEL").arg("get-master-addr-by-name").arg(service))?;
    named
        .ok_or_else(|| Fault::new(NodeErrorKind::Unsuitable, "it monitors no service of that name"))
}

impl Sentinel {
    /// Fails if the Sentinel no longer answers, or now names another server.
    fn check(&mut self) -> Result<(), Fault> {
        if clock::has_passed(self.asked + ASK_EVERY) {
            if primary_of(&mut self.link, &self.service)? != self.primary {
                return Err(Fault::moved());
            }
            self.asked = clock::now();
        }
        Ok(())
    }
}
