//! What wakes one waiter, and what the nodes have told it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use uuid::Uuid;

use crate::format::wake_up::WakeUp;
use crate::moment::Moment;
use crate::protocol::vote::round::Round;
use crate::protocol::vote::set::NodeSet;
use crate::sync::lock;

pub(crate) struct Bell {
    pub(crate) number: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    rung_by: NodeSet,
    waker: Option<Waker>,
    news: News,
    /// The id and the round of the acquire that the waiter has asked to park, and until when it is fresh.
    parked: Option<(Uuid, Arc<Round>, Moment)>,
}

/// What the nodes have said since the waiter's last round began.
#[derive(Clone, Copy, Default)]
pub(crate) struct News {
    pub(crate) line_has_moved: bool,
    pub(crate) free_slot: Option<u16>,
}

impl Bell {
    pub(super) fn new(number: u64) -> Bell {
        Bell { number, state: Mutex::default() }
    }

    pub(super) fn ring(&self, nodes: NodeSet) {
        ring(lock(&self.state), nodes);
    }

    pub(super) fn hear(&self, wake_up: WakeUp, node: usize, now: Moment) {
        let mut state = lock(&self.state);
        match wake_up {
            // Every node says it, and the first to do so has been answered.
            WakeUp::GetReady if state.parked.as_ref().is_some_and(|(.., end)| now < *end) => return,
            WakeUp::Slot(slot) => drop(state.news.free_slot.get_or_insert(slot)),
            _ => {}
        }
        state.news.line_has_moved = true;
        ring(state, NodeSet::only(node));
    }

    /// The nodes that have rung since the last [`reset`](Bell::reset). The next wakes `waker`.
    pub(crate) fn rung_by(&self, waker: &Waker) -> NodeSet {
        let mut state = lock(&self.state);
        state.waker = Some(waker.clone());
        state.rung_by
    }

    /// Forgets earlier wake-ups. Call it before a round, so that one during the round causes another.
    pub(crate) fn reset(&self) -> News {
        std::mem::take(&mut *lock(&self.state)).news
    }

    /// Has the replies that nodes publish to the acquire `id` cast into `round`.
    pub(crate) fn expect(&self, id: Uuid, round: &Arc<Round>, fresh_until: Moment) {
        lock(&self.state).parked = Some((id, Arc::clone(round), fresh_until));
    }

    pub(super) fn parked_round(&self, id: Uuid) -> Option<Arc<Round>> {
        let state = lock(&self.state);
        state
            .parked
            .as_ref()
            .filter(|(ours, ..)| *ours == id)
            .map(|(_, round, _)| Arc::clone(round))
    }
}

fn ring(mut state: MutexGuard<'_, State>, nodes: NodeSet) {
    state.rung_by = state.rung_by | nodes;
    let waker = state.waker.take();
    drop(state);
    waker.into_iter().for_each(Waker::wake);
}
