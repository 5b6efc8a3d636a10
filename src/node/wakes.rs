//! Where a client's waiters sleep, and how the nodes' listeners find them.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use uuid::Uuid;

use super::set::{NodeSet, SharedSet};
use crate::clock::Moment;
use crate::sync::lock;

/// How long subscriptions are kept after the last waiter has gone.
const LINGER: Duration = Duration::from_secs(10);

pub(crate) struct Wakes {
    /// Names this client's channel.
    pub(crate) client: Uuid,
    /// The nodes whose wake-ups reach us.
    pub(crate) subscribed: SharedSet,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    bells: HashMap<u64, Arc<Bell>>,
    last_number: u64,
    wanted_until: Moment,
}

/// What wakes one waiter.
pub(crate) struct Bell {
    pub(crate) number: u64,
    rung_by: SharedSet,
    ring: Sender<()>,
    pub(crate) rung: Receiver<()>,
}

impl Bell {
    fn ring(&self, node: usize) {
        self.rung_by.insert(node);
        let _ = self.ring.try_send(());
    }

    /// The nodes that have rung since the last [`reset`](Bell::reset).
    pub(crate) fn rung_by(&self) -> NodeSet {
        self.rung_by.get()
    }

    /// Forgets earlier wake-ups. Call it before an attempt, so that one during the attempt causes another.
    pub(crate) fn reset(&self) {
        self.rung_by.clear();
        let _ = self.rung.try_recv();
    }
}

impl State {
    fn is_wanted(&self) -> bool {
        !self.bells.is_empty() || !self.wanted_until.has_passed()
    }
}

impl Wakes {
    pub(crate) fn new() -> Wakes {
        let state = State { bells: HashMap::new(), last_number: 0, wanted_until: Moment::ORIGIN };
        Wakes {
            client: Uuid::new_v4(),
            subscribed: SharedSet::default(),
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    /// Makes a bell for a new waiter, and has the listeners subscribe if they have not.
    pub(crate) fn register(&self) -> Arc<Bell> {
        let mut state = lock(&self.state);
        if !state.is_wanted() {
            self.changed.notify_all();
        }
        state.last_number += 1;
        let (ring, rung) = bounded(1);
        let bell =
            Arc::new(Bell { number: state.last_number, rung_by: SharedSet::default(), ring, rung });
        state.bells.insert(bell.number, Arc::clone(&bell));
        bell
    }

    pub(crate) fn unregister(&self, bell: &Bell) {
        let mut state = lock(&self.state);
        state.bells.remove(&bell.number);
        state.wanted_until = Moment::now() + LINGER;
    }

    pub(super) fn ring(&self, number: u64, node: usize) {
        let bell = lock(&self.state).bells.get(&number).cloned();
        bell.inspect(|bell| bell.ring(node));
    }

    /// Notes that a node's wake-ups no longer reach us, and wakes everyone who may miss one.
    pub(super) fn lose(&self, node: usize) {
        self.subscribed.remove(node);
        lock(&self.state).bells.values().for_each(|bell| bell.ring(node));
    }

    pub(super) fn is_wanted(&self) -> bool {
        lock(&self.state).is_wanted()
    }

    /// Blocks a listener until `ready`, which is told whether anyone wants wake-ups.
    pub(super) fn wait_until(&self, ready: impl Fn(bool) -> bool) {
        let waited = self.changed.wait_while(lock(&self.state), |state| !ready(state.is_wanted()));
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }

    /// Has the listeners that are blocked look again.
    pub(super) fn rouse(&self) {
        let _state = lock(&self.state);
        self.changed.notify_all();
    }
}
