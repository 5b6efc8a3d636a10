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

/// A node is up, down with a cause, or not yet heard from.
pub(crate) struct Health {
    name: Arc<str>,
    up: AtomicBool,
    state: Mutex<State>,
}

struct State {
    down: Option<Fault>,
    connections: u64,
    /// The level at which the present outage was logged, and so its end will be.
    reported_at: Level,
    quiet_until: Moment,
}

impl State {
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
        let state = State {
            down: None,
            connections: 0,
            reported_at: Level::Debug,
            quiet_until: Moment::ORIGIN,
        };
        Health { name, up: AtomicBool::new(false), state: Mutex::new(state) }
    }

    pub(crate) fn is_up(&self) -> bool {
        self.up.load(SeqCst)
    }

    /// Why the node is down, if it is.
    pub(crate) fn fault(&self) -> Option<Fault> {
        if self.is_up() { None } else { lock(&self.state).down.clone() }
    }

    /// How many connections the node's lane has had.
    pub(crate) fn connections(&self) -> u64 {
        lock(&self.state).connections
    }

    /// Notes that the lane has a new connection.
    pub(crate) fn mark_up(&self, host: &dyn Host) {
        let mut state = lock(&self.state);
        state.connections += 1;
        let (was_down, level) = (state.down.take().is_some(), state.reported_at.max(Level::Info));
        if !self.up.swap(true, SeqCst) {
            host.report(Event::NodeUp(&self.name));
        }
        drop(state);
        if was_down {
            host.report(Event::Log(level, format_args!("node {} is up again", self.name)));
        }
    }

    pub(crate) fn mark_down(&self, host: &dyn Host, fault: &Fault) {
        let (mut state, now) = (lock(&self.state), host.now());
        let was_down = state.down.replace(fault.clone()).is_some();
        self.up.store(false, SeqCst);
        if !was_down {
            host.report(Event::NodeDown(NodeError::new(self.name.clone(), fault.clone())));
        }
        // An outage that began in a quiet time is warned of if it outlasts that time.
        if was_down && (state.reported_at == Level::Warn || now < state.quiet_until) {
            return;
        }
        state.reported_at = state.next_level(now);
        let level = state.reported_at;
        drop(state);
        host.report(Event::Log(level, format_args!("node {} is down: {fault}", self.name)));
    }

    /// Logs an error from a node that stays up.
    pub(crate) fn report(&self, host: &dyn Host, fault: &Fault) {
        let level = lock(&self.state).next_level(host.now());
        host.report(Event::Log(
            level,
            format_args!("node {} refused a request: {fault}", self.name),
        ));
    }
}
