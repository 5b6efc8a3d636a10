//! Looks up a host's addresses, and notices when its name moves to another server. Managed services
//! fail over in that way, and the old server may stay up.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use crate::clock;
use crate::format::advice::Advice;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::moment::Moment;
use crate::transport::url::address_map::HostPort;

const MOST_ADDRESSES: usize = 16;
/// While a connection is in use, its host name is looked up again this often.
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// A request waits only this long for that lookup. A slower answer is read before a later request.
const BRIEFLY: Duration = Duration::from_millis(5);

/// Returns the addresses of `host_port` in the system's order of preference.
pub(super) fn addresses(host_port: &HostPort) -> Result<Vec<SocketAddr>, Fault> {
    let unknown = |error| Fault::from(error).advised(Advice::UnknownHost);
    let mut found = Vec::new();
    for address in (host_port.host.as_str(), host_port.port).to_socket_addrs().map_err(unknown)? {
        if !found.contains(&address) && found.len() < MOST_ADDRESSES {
            found.push(address);
        }
    }
    if found.is_empty() {
        let fault = Fault::new(NodeErrorKind::Unreachable, "its name has no address");
        return Err(fault.advised(Advice::UnknownHost));
    }
    Ok(found)
}

/// Watches whether a host name still leads to the address that a connection uses.
///
/// | `has_moved` | meaning | what `check` does |
/// |---|---|---|
/// | `None` | No lookup is running. | It starts one on a new thread if that is due, because a lookup may hang. |
/// | `Some` | A lookup is running, or its answer has not been read. | It reads the answer if there is one. |
pub(super) struct NameWatch {
    host_port: HostPort,
    address: SocketAddr,
    asked: Moment,
    has_moved: Option<Receiver<bool>>,
}

impl NameWatch {
    /// Returns `None` for an IP address, which cannot move.
    pub(super) fn new(host_port: &HostPort, address: SocketAddr) -> Option<NameWatch> {
        let name = NameWatch {
            host_port: host_port.clone(),
            address,
            asked: clock::now(),
            has_moved: None,
        };
        host_port.host.parse::<IpAddr>().is_err().then_some(name)
    }

    /// Fails if the name now leads elsewhere. A lookup that fails or hangs is ignored, so that an
    /// outage of DNS does not close a working connection.
    pub(super) fn check(&mut self) -> Result<(), Fault> {
        let mut wait = Duration::ZERO;
        if self.has_moved.is_none() && clock::has_passed(self.asked + LOOK_EVERY) {
            let (host_port, address, (tell, told)) =
                (self.host_port.clone(), self.address, bounded(1));
            let look = move || {
                let found = (host_port.host.as_str(), host_port.port).to_socket_addrs();
                tell.send(found.is_ok_and(|mut found| found.all(|other| other != address)))
            };
            let _ = thread::Builder::new().name("quorumlock-name".into()).spawn(look);
            (self.asked, self.has_moved, wait) = (clock::now(), Some(told), BRIEFLY);
        }
        match self.has_moved.as_ref().map(|told| told.recv_timeout(wait)) {
            Some(Ok(true)) => return Err(Fault::moved()),
            Some(Ok(false) | Err(RecvTimeoutError::Disconnected)) => self.has_moved = None,
            Some(Err(RecvTimeoutError::Timeout)) | None => {}
        }
        Ok(())
    }
}
