//! A host's addresses, and noticing that its name has moved to others.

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
/// How often the name of a connection that is in use is looked up again.
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// How long a request waits for that. A slower answer is taken before a later request.
const BRIEFLY: Duration = Duration::from_millis(5);

/// The addresses of `place`, in the system's order.
pub(super) fn addresses(host_port: &HostPort) -> Result<Vec<SocketAddr>, Fault> {
    let (mut found, unknown) =
        (Vec::new(), |error| Fault::from(error).advised(Advice::UnknownHost));
    for address in (host_port.host.as_str(), host_port.port).to_socket_addrs().map_err(unknown)? {
        if !found.contains(&address) && found.len() < MOST_ADDRESSES {
            found.push(address);
        }
    }
    match found.is_empty() {
        true => Err(Fault::new(NodeErrorKind::Unreachable, "its name has no address")
            .advised(Advice::UnknownHost)),
        false => Ok(found),
    }
}

/// The name by which a connection was made, and the address that it led to.
pub(super) struct NameWatch {
    host_port: HostPort,
    address: SocketAddr,
    asked: Moment,
    has_moved: Option<Receiver<bool>>,
}

impl NameWatch {
    /// None if the host is an address itself.
    pub(super) fn new(host_port: &HostPort, address: SocketAddr) -> Option<NameWatch> {
        let name = NameWatch {
            host_port: host_port.clone(),
            address,
            asked: clock::now(),
            has_moved: None,
        };
        host_port.host.parse::<IpAddr>().is_err().then_some(name)
    }

    /// Fails if the name now leads elsewhere. A lookup that fails or hangs changes nothing.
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
