//! Whether a node is up, and what the log and the observer are told of it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use log::Level;

use super::fault::{Fault, NodeError};
use crate::clock::Moment;
use crate::observer::{Event, Events};
use crate::sync::lock;

/// A node that flaps or keeps failing gets one warning in this time, and the rest at debug level.
const QUIET: Duration = Duration::from_secs(30);

/// A node is up, down with a cause, or not yet heard from.
pub(super) struct Health {
    name: Arc<str>,
    events: Arc<Events>,
    up: AtomicBool,
    state: Mutex<State>,
}

struct State {
    down: Option<Fault>,
    /// The level at which the present outage was logged, and so its end will be.
    reported_at: Level,
    quiet_until: Moment,
}

impl State {
    fn next_level(&mut self) -> Level {
        if !self.quiet_until.has_passed() {
            return Level::Debug;
        }
        self.quiet_until = Moment::now() + QUIET;
        Level::Warn
    }
}

impl Health {
    pub(super) fn new(name: Arc<str>, events: Arc<Events>) -> Health {
        let state = State { down: None, reported_at: Level::Debug, quiet_until: Moment::ORIGIN };
        Health { name, events, up: AtomicBool::new(false), state: Mutex::new(state) }
    }

    pub(super) fn is_up(&self) -> bool {
        self.up.load(SeqCst)
    }

    /// Why the node is down, if it is.
    pub(super) fn fault(&self) -> Option<Fault> {
        if self.is_up() { None } else { lock(&self.state).down.clone() }
    }

    pub(super) fn mark_up(&self) {
        let mut state = lock(&self.state);
        let (was_down, level) = (state.down.take().is_some(), state.reported_at.max(Level::Info));
        if !self.up.swap(true, SeqCst) {
            self.events.send(|| Event::NodeUp(self.name.clone()));
        }
        drop(state);
        if was_down {
            log::log!(level, "node {} is up again", self.name);
        }
    }

    pub(super) fn mark_down(&self, fault: &Fault) {
        let mut state = lock(&self.state);
        let was_down = state.down.replace(fault.clone()).is_some();
        self.up.store(false, SeqCst);
        if !was_down {
            self.events.send(|| Event::NodeDown(NodeError::new(self.name.clone(), fault.clone())));
        }
        // An outage that began in a quiet time is warned of if it outlasts that time.
        if was_down && (state.reported_at == Level::Warn || !state.quiet_until.has_passed()) {
            return;
        }
        state.reported_at = state.next_level();
        let level = state.reported_at;
        drop(state);
        log::log!(level, "node {} is down: {fault}", self.name);
    }

    /// Logs an error from a node that stays up.
    pub(super) fn report(&self, fault: &Fault) {
        let level = lock(&self.state).next_level();
        log::log!(level, "node {} refused a request: {fault}", self.name);
    }
}
