//! The wake-ups that the nodes have sent to one waiter.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use uuid::Uuid;

use crate::format::wake_up::WakeUp;
use crate::moment::Moment;
use crate::protocol::vote::round::Round;
use crate::protocol::vote::set::NodeSet;
use crate::sync::lock;

/// Where the listeners leave one waiter's wake-ups.
pub(crate) struct Inbox {
    /// A wake-up carries this number, which tells the client's waiters apart.
    pub(crate) number: u64,
    state: Mutex<InboxState>,
}

#[derive(Default)]
struct InboxState {
    wake_ups: WakeUps,
    waker: Option<Waker>,
    expected: Option<ExpectedGrants>,
}

/// The wake-ups that have come since the waiter's last round began.
#[derive(Clone, Copy, Default)]
pub(crate) struct WakeUps {
    nodes: NodeSet,
    /// Whether a node has really sent one, as opposed to a change in the subscriptions.
    pub(crate) queue_has_moved: bool,
    /// The first slot of a semaphore that a node has said is free.
    pub(crate) free_slot: Option<u16>,
}

/// The acquire that the waiter has asked the nodes to park.
struct ExpectedGrants {
    id: Uuid,
    round: Arc<Round>,
    /// Until this moment, the acquire has so much time left that parking another would gain
    /// nothing.
    fresh_until: Moment,
}

impl Inbox {
    pub(super) fn new(number: u64) -> Inbox {
        Inbox { number, state: Mutex::default() }
    }

    /// Wakes the waiter as if each of `nodes` had sent a wake-up.
    pub(super) fn wake(&self, nodes: NodeSet) {
        wake(lock(&self.state), nodes);
    }

    pub(crate) fn deliver(&self, wake_up: WakeUp, node: usize, now: Moment) {
        let mut state = lock(&self.state);
        let has_just_parked = state.expected.as_ref().is_some_and(|it| now < it.fresh_until);
        match wake_up {
            // Every node sends this, and the waiter has parked in answer to the first.
            WakeUp::GetReady if has_just_parked => return,
            WakeUp::Slot(slot) => drop(state.wake_ups.free_slot.get_or_insert(slot)),
            _ => {}
        }
        state.wake_ups.queue_has_moved = true;
        wake(state, NodeSet::only(node));
    }

    /// The nodes that have sent a wake-up since the last [`take`](Inbox::take). The next one wakes
    /// `waker`.
    pub(crate) fn woken_by(&self, waker: &Waker) -> NodeSet {
        let mut state = lock(&self.state);
        state.waker = Some(waker.clone());
        state.wake_ups.nodes
    }

    /// Empties the inbox. Call it before a round, so that a wake-up during the round causes another.
    pub(crate) fn take(&self) -> WakeUps {
        std::mem::take(&mut *lock(&self.state)).wake_ups
    }

    /// Has the grants that nodes publish for the parked acquire `id` counted in `round`.
    pub(crate) fn expect_grants(&self, id: Uuid, round: &Arc<Round>, fresh_until: Moment) {
        let round = Arc::clone(round);
        lock(&self.state).expected = Some(ExpectedGrants { id, round, fresh_until });
    }

    /// The round of the parked acquire `id`, unless the waiter has moved on from it.
    pub(crate) fn parked_round(&self, id: Uuid) -> Option<Arc<Round>> {
        match &lock(&self.state).expected {
            Some(expected) if expected.id == id => Some(Arc::clone(&expected.round)),
            _ => None,
        }
    }
}

fn wake(mut state: MutexGuard<'_, InboxState>, nodes: NodeSet) {
    state.wake_ups.nodes = state.wake_ups.nodes | nodes;
    let waker = state.waker.take();
    drop(state);
    if let Some(waker) = waker {
        waker.wake();
    }
}
