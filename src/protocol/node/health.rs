//! Whether a node is up, and what the log and the observer are told of it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use log::Level;

use crate::format::fault::{Fault, NodeError};
use crate::moment::Moment;
use crate::protocol::host::{Event, Host};
use crate::sync::lock;

/// A node that flaps or keeps failing gets one warning in this time, and the rest at debug level.
const QUIET: Duration = Duration::from_secs(30);

/// Whether a node is up, as its lane has last found it.
///
/// | state | `is_up` | `fault` | what comes next |
/// |---|---|---|---|
/// | Not yet heard from | false | `None` | Up or Down, when the lane first tries to connect |
/// | Up | true | `None` | Down, when the lane gets no reply or cannot connect again |
/// | Down | false | the cause | Up, when the lane has a new connection |
pub(crate) struct Health {
    name: Arc<str>,
    up: AtomicBool,
    details: Mutex<HealthDetails>,
}

/// Why a node is down, and what has been logged of it.
struct HealthDetails {
    down: Option<Fault>,
    connections: u64,
    /// The level at which the present outage was logged. Its end is logged as `Info` after a
    /// warning, and otherwise as `Debug`.
    outage_level: Level,
    /// No further warning is logged before this moment.
    quiet_until: Moment,
}

impl HealthDetails {
    fn next_level(&mut self, now: Moment) -> Level {
        if now < self.quiet_until {
            return Level::Debug;
        }
        self.quiet_until = now + QUIET;
        Level::Warn
    }
}

impl Health {
    pub(crate) fn new(name: Arc<str>) -> Health {
        let details = HealthDetails {
            down: None,
            connections: 0,
            outage_level: Level::Debug,
            quiet_until: Moment::ORIGIN,
        };
        Health { name, up: AtomicBool::new(false), details: Mutex::new(details) }
    }

    pub(crate) fn is_up(&self) -> bool {
        self.up.load(SeqCst)
    }

    /// Returns why the node is down, if it is.
    pub(crate) fn fault(&self) -> Option<Fault> {
        if self.is_up() { None } else { lock(&self.details).down.clone() }
    }

    /// Returns how many connections the node's lane has had.
    pub(crate) fn connections(&self) -> u64 {
        lock(&self.details).connections
    }

    /// Notes that the lane has a new connection.
    pub(crate) fn mark_up(&self, host: &dyn Host) {
        let mut details = lock(&self.details);
        details.connections += 1;
        let (was_down, level) =
            (details.down.take().is_some(), details.outage_level.max(Level::Info));
        if !self.up.swap(true, SeqCst) {
            host.report(Event::NodeUp(&self.name));
        }
        drop(details);
        if was_down {
            host.report(Event::Log(level, format_args!("node {} is up again", self.name)));
        }
    }

    pub(crate) fn mark_down(&self, host: &dyn Host, fault: &Fault) {
        let (mut details, now) = (lock(&self.details), host.now());
        let was_down = details.down.replace(fault.clone()).is_some();
        self.up.store(false, SeqCst);
        if !was_down {
            host.report(Event::NodeDown(NodeError::new(self.name.clone(), fault.clone())));
        }
        // An outage that began in a quiet time is warned of if it outlasts that time.
        if was_down && (details.outage_level == Level::Warn || now < details.quiet_until) {
            return;
        }
        details.outage_level = details.next_level(now);
        let level = details.outage_level;
        drop(details);
        host.report(Event::Log(level, format_args!("node {} is down: {fault}", self.name)));
    }

    /// Logs an error from a node that stays up.
    pub(crate) fn log_error(&self, host: &dyn Host, fault: &Fault) {
        let level = lock(&self.details).next_level(host.now());
        host.report(Event::Log(
            level,
            format_args!("node {} refused a request: {fault}", self.name),
        ));
    }
}
