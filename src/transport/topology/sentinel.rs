//! Asks a Sentinel for its group's primary, and keeps asking in order to notice a failover.

use std::time::Duration;

use redis::cmd;

use crate::clock;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::moment::Moment;
use crate::transport::connection::link::Link;
use crate::transport::url::address::SentinelService;
use crate::transport::url::address_map::HostPort;

/// After a failover the old primary takes writes for a while, so a Sentinel is asked this often.
const ASK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Sentinel {
    link: Link,
    service: String,
    pub(super) primary: HostPort,
    asked: Moment,
}

impl Sentinel {
    /// Signs in and asks for the primary. Later checks delay a batch, so they get only `timeout`.
    pub(super) fn ask(
        mut link: Link,
        service: &SentinelService,
        timeout: Duration,
    ) -> Result<Sentinel, Fault> {
        link.sign_in(&service.login, &[])?;
        let primary = primary_of(&mut link, &service.name)?;
        link.stream.set_timeout(timeout)?;
        Ok(Sentinel { link, service: service.name.clone(), primary, asked: clock::now() })
    }

    /// Fails if the Sentinel no longer answers, or now names another server.
    pub(super) fn check(&mut self) -> Result<(), Fault> {
        if clock::has_passed(self.asked + ASK_EVERY) {
            if primary_of(&mut self.link, &self.service)? != self.primary {
                return Err(Fault::moved());
            }
            self.asked = clock::now();
        }
        Ok(())
    }
}

fn primary_of(sentinel: &mut Link, service: &str) -> Result<HostPort, Fault> {
    let named: Option<(String, u16)> =
        sentinel.query(cmd("SENTINEL").arg("get-master-addr-by-name").arg(service))?;
    named
        .map(|(host, port)| HostPort::new(&host, port))
        .ok_or_else(|| Fault::new(NodeErrorKind::Unsuitable, "it monitors no service of that name"))
}
