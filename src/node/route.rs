//! Finding the primary that stands behind a node: itself, a Sentinel group's, or a cluster slot's.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::{ConnectionInfo, cmd};

use super::Settings;
use super::address::{Address, Route, Service};
use super::fault::{Fault, NodeErrorKind};
use super::greeting::{Greeted, greet};
use super::link::Link;
use crate::clock::Moment;

/// A cluster's members may disagree for a moment, and so pass a client on more than once.
const MOST_HOPS: usize = 3;
/// After a failover the old primary takes writes for a while, so a Sentinel is asked this often.
const ASK_EVERY: Duration = Duration::from_secs(1);

/// The Sentinel that named a link's server.
pub(super) struct Voucher {
    sentinel: Link,
    service: String,
    primary: (String, u16),
    asked: Moment,
}

/// Connects to the node's primary. Of several hosts to start from, the last that worked is tried first.
pub(super) fn open(address: &Address, settings: &Settings) -> Result<Link, Fault> {
    let (count, first) = (address.others.len() + 1, address.last_used.load(Relaxed));
    let timeout = settings.connect_timeout / count as u32;
    let open_from = |turn: usize| {
        let index = (first + turn) % count;
        let host = match index.checked_sub(1).map(|other| &address.others[other]) {
            Some((host, port)) => address.elsewhere(host, *port),
            None => address.transport.clone(),
        };
        let opened = match &address.route {
            Route::Sentinel(service) => ask_sentinel(&host, service, address, settings, timeout),
            Route::Direct | Route::Cluster => follow(host, address, settings, timeout),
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
    settings: &Settings,
    timeout: Duration,
) -> Result<Link, Fault> {
    for _ in 0..=MOST_HOPS {
        let owner = match greet(&server, address, settings, timeout)? {
            Greeted::Primary(link) => return Ok(*link),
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
    settings: &Settings,
    timeout: Duration,
) -> Result<Link, Fault> {
    let ask = || {
        let mut sentinel = Link::connect(host, timeout)?;
        sentinel.sign_in(&service.login, &[])?;
        let primary = primary_of(&mut sentinel, &service.name)?;
        sentinel.set_timeout(settings.node_timeout)?;
        Ok(Voucher { sentinel, service: service.name.clone(), primary, asked: Moment::now() })
    };
    let voucher = ask().map_err(|fault: Fault| fault.of("its Sentinel"))?;
    let (host, port) = &voucher.primary;
    let mut link = follow(address.elsewhere(host, *port), address, settings, timeout)
        .map_err(|fault| fault.of(&format!("its primary {host}:{port}")))?;
    link.voucher = Some(Box::new(voucher));
    Ok(link)
}

fn primary_of(sentinel: &mut Link, service: &str) -> Result<(String, u16), Fault> {
    let named: Option<_> =
        sentinel.query(cmd("SENTINEL").arg("get-master-addr-by-name").arg(service))?;
    named
        .ok_or_else(|| Fault::new(NodeErrorKind::Unsuitable, "it monitors no service of that name"))
}

impl Voucher {
    /// Fails if the Sentinel no longer answers, or now names another server.
    pub(super) fn check(&mut self) -> Result<(), Fault> {
        if (self.asked + ASK_EVERY).has_passed() {
            if primary_of(&mut self.sentinel, &self.service)? != self.primary {
                return Err(Fault::moved());
            }
            self.asked = Moment::now();
        }
        Ok(())
    }
}
