//! Which nodes send this client wake-ups, and which of its waiters get them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use uuid::Uuid;

use super::inbox::Inbox;
use crate::format::wake_up::WakeUp;
use crate::moment::Moment;
use crate::protocol::vote::set::{NodeSet, SharedSet};
use crate::sync::lock;

/// Subscriptions are kept this long after the last waiter has gone, because another often follows.
const LINGER: Duration = Duration::from_secs(10);

/// What a client's waiters and its listeners, one for each node, know of each other.
pub(crate) struct Subscriptions {
    /// The id in the name of this client's channel.
    pub(crate) client: Uuid,
    /// The nodes whose wake-ups reach us.
    pub(crate) subscribed: SharedSet,
    /// The nodes on which the last subscription failed.
    failed: SharedSet,
    last_number: AtomicU64,
    state: Mutex<SubscriptionsState>,
}

struct SubscriptionsState {
    inboxes: BTreeMap<u64, Arc<Inbox>>,
    /// The subscriptions are kept until then, even if nobody waits.
    wanted_until: Moment,
    idle_listeners: BTreeMap<usize, Waker>,
}

impl SubscriptionsState {
    fn is_wanted(&self, now: Moment) -> bool {
        !self.inboxes.is_empty() || now < self.wanted_until
    }
}

impl Subscriptions {
    pub(crate) fn new(client: Uuid) -> Subscriptions {
        let state = SubscriptionsState {
            inboxes: BTreeMap::new(),
            wanted_until: Moment::ORIGIN,
            idle_listeners: BTreeMap::new(),
        };
        Subscriptions {
            client,
            subscribed: SharedSet::default(),
            failed: SharedSet::default(),
            last_number: AtomicU64::new(0),
            state: Mutex::new(state),
        }
    }

    pub(crate) fn new_inbox(&self) -> Arc<Inbox> {
        Arc::new(Inbox::new(self.last_number.fetch_add(1, Relaxed) + 1))
    }

    /// Lets wake-ups reach the inbox, and has the listeners subscribe if they have not.
    pub(crate) fn listen(&self, inbox: &Arc<Inbox>, now: Moment) {
        let mut state = lock(&self.state);
        let was_wanted = state.is_wanted(now);
        state.inboxes.insert(inbox.number, Arc::clone(inbox));
        drop(state);
        if !was_wanted {
            self.wake_listeners();
        }
    }

    pub(crate) fn stop_listening(&self, inbox: &Inbox, now: Moment) {
        let mut state = lock(&self.state);
        if state.inboxes.remove(&inbox.number).is_some() {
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

    /// Returns the inbox that a message is for and what it says, if that waiter is still there.
    pub(crate) fn addressee(&self, message: &[u8]) -> Option<(Arc<Inbox>, WakeUp)> {
        let (number, wake_up) = WakeUp::parse(message)?;
        Some((Arc::clone(lock(&self.state).inboxes.get(&number)?), wake_up))
    }

    /// Notes whether a node's wake-ups reach us, or have failed to. A change wakes every waiter,
    /// because it may have missed a wake-up, and because its place says whether it is subscribed.
    pub(crate) fn set(&self, node: usize, is_subscribed: bool, has_failed: bool) {
        let sets = [(&self.subscribed, is_subscribed), (&self.failed, has_failed)];
        if sets.iter().all(|(set, is_in)| set.get().contains(node) == *is_in) {
            return;
        }
        for (set, is_in) in sets {
            if is_in { set.insert(node) } else { set.remove(node) }
        }
        for inbox in lock(&self.state).inboxes.values() {
            inbox.wake(NodeSet::ANY);
        }
    }

    /// Whether anyone waits, or has waited lately.
    pub(crate) fn is_wanted(&self, now: Moment) -> bool {
        lock(&self.state).is_wanted(now)
    }

    /// Has the next [`wake_listeners`](Subscriptions::wake_listeners) wake `waker`.
    pub(crate) fn idle(&self, node: usize, waker: &Waker) {
        lock(&self.state).idle_listeners.insert(node, waker.clone());
    }

    /// Has the idle listeners check whether they should subscribe or end.
    pub(crate) fn wake_listeners(&self) {
        let idle = std::mem::take(&mut lock(&self.state).idle_listeners);
        idle.into_values().for_each(Waker::wake);
    }
}
