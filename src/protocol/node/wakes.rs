//! Where a client's waiters sleep, and how the nodes' listeners find them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use uuid::Uuid;

use super::bell::Bell;
use crate::format::wake_up::WakeUp;
use crate::moment::Moment;
use crate::protocol::vote::set::{NodeSet, SharedSet};
use crate::sync::lock;

/// How long subscriptions are kept after the last waiter has gone.
const LINGER: Duration = Duration::from_secs(10);

pub(crate) struct Wakes {
    /// Names this client's channel.
    pub(crate) client: Uuid,
    /// The nodes whose wake-ups reach us.
    pub(crate) subscribed: SharedSet,
    /// The nodes on which the last subscription failed.
    failed: SharedSet,
    last_number: AtomicU64,
    state: Mutex<State>,
}

struct State {
    bells: BTreeMap<u64, Arc<Bell>>,
    wanted_until: Moment,
    idle_listeners: BTreeMap<usize, Waker>,
}

impl State {
    fn is_wanted(&self, now: Moment) -> bool {
        !self.bells.is_empty() || now < self.wanted_until
    }
}

impl Wakes {
    pub(crate) fn new(client: Uuid) -> Wakes {
        let state = State {
            bells: BTreeMap::new(),
            wanted_until: Moment::ORIGIN,
            idle_listeners: BTreeMap::new(),
        };
        Wakes {
            client,
            subscribed: SharedSet::default(),
            failed: SharedSet::default(),
            last_number: AtomicU64::new(0),
            state: Mutex::new(state),
        }
    }

    pub(crate) fn new_bell(&self) -> Arc<Bell> {
        Arc::new(Bell::new(self.last_number.fetch_add(1, Relaxed) + 1))
    }

    /// Lets wake-ups reach the bell, and has the listeners subscribe if they have not.
    pub(crate) fn listen(&self, bell: &Arc<Bell>, now: Moment) {
        let mut state = lock(&self.state);
        let was_wanted = state.is_wanted(now);
        state.bells.insert(bell.number, Arc::clone(bell));
        drop(state);
        if !was_wanted {
            self.rouse_listeners();
        }
    }

    pub(crate) fn stop_listening(&self, bell: &Bell, now: Moment) {
        let mut state = lock(&self.state);
        if state.bells.remove(&bell.number).is_some() {
            state.wanted_until = now + LINGER;
        }
    }

    /// The nodes that send us wake-ups, or have failed to.
    pub(crate) fn tried(&self) -> NodeSet {
        self.subscribed.get() | self.failed.get()
    }

    /// Whether one of this client's waits has ended lately.
    pub(crate) fn has_waited(&self, now: Moment) -> bool {
        now < lock(&self.state).wanted_until
    }

    /// Whom a message is for, if that waiter is still there, and what it says.
    pub(super) fn addressee(&self, message: &[u8]) -> Option<(Arc<Bell>, WakeUp)> {
        let (number, wake_up) = WakeUp::parse(message)?;
        Some((Arc::clone(lock(&self.state).bells.get(&number)?), wake_up))
    }

    /// Notes whether a node's wake-ups reach us, or have failed to. A change rings every bell, so
    /// that no wake-up is missed and each place says what is true.
    pub(super) fn set(&self, node: usize, is_subscribed: bool, has_failed: bool) {
        let sets = [(&self.subscribed, is_subscribed), (&self.failed, has_failed)];
        if sets.iter().any(|(set, is_in)| set.get().contains(node) != *is_in) {
            sets.iter()
                .for_each(|(set, is_in)| if *is_in { set.insert(node) } else { set.remove(node) });
            lock(&self.state).bells.values().for_each(|bell| bell.ring(NodeSet::ANY));
        }
    }

    pub(super) fn is_wanted(&self, now: Moment) -> bool {
        lock(&self.state).is_wanted(now)
    }

    /// Has the next [`rouse_listeners`](Wakes::rouse_listeners) wake `waker`.
    pub(super) fn idle(&self, node: usize, waker: &Waker) {
        lock(&self.state).idle_listeners.insert(node, waker.clone());
    }

    /// Has the listeners that are idle look again.
    pub(crate) fn rouse_listeners(&self) {
        let idle = std::mem::take(&mut lock(&self.state).idle_listeners);
        idle.into_values().for_each(Waker::wake);
    }
}
