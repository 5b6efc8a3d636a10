//! Taking turns to renew, so that many guards do not flood the lanes and the most urgent goes first.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use crate::moment::Moment;
use crate::protocol::time::Time;
use crate::sync::lock;

/// The end of a lease's validity, and a number that breaks ties. The smallest goes first.
type Urgency = (Moment, u64);

/// If all nodes are near, the window is divided by this number, which is still enough to keep them
/// busy. More renewals would only stand in their lanes, where lock calls would have to wait behind
/// them.
const NEAR_FRACTION: usize = 32;

/// The renewals of one client: those that are on their way, and those that wait for their turn.
pub(crate) struct Turns {
    /// How many renewals may be on their way at once.
    window: usize,
    /// When the most urgent of the waiting renewals will be late, in nanoseconds. Every lock call
    /// reads this, so it is kept outside the mutex.
    late_at: AtomicI64,
    state: Mutex<TurnsState>,
}

#[derive(Default)]
struct TurnsState {
    running: usize,
    last_number: u64,
    /// The renewals that wait. Each has the moment at which it will be late, and the waker of its
    /// lease.
    waiting: BTreeMap<Urgency, (Moment, Waker)>,
}

/// One renewal's turn, which may be yet to come. Dropping it makes way for the next.
pub(super) struct Turn {
    turns: Arc<Turns>,
    urgency: Urgency,
}

impl Turns {
    pub(crate) fn new(window: usize) -> Arc<Turns> {
        let late_at = AtomicI64::new(Moment::NEVER.as_nanos());
        Arc::new(Turns { window, late_at, state: Mutex::default() })
    }

    /// Whether a renewal is late, because it has spent half of its time in waiting for its turn.
    pub(crate) fn are_behind(&self, time: &dyn Time) -> bool {
        let late_at = Moment::from_nanos(self.late_at.load(Relaxed));
        late_at != Moment::NEVER && time.now() >= late_at
    }

    /// Asks for a turn for a renewal that became due at `due`. If it has to wait, `waker` is woken
    /// when the turn comes.
    pub(super) fn take(
        self: &Arc<Turns>,
        due: Moment,
        valid_until: Moment,
        are_nodes_near: bool,
        waker: &Waker,
    ) -> Turn {
        let window = if are_nodes_near { self.window.div_ceil(NEAR_FRACTION) } else { self.window };
        let mut state = lock(&self.state);
        state.last_number += 1;
        let urgency = (valid_until, state.last_number);
        if state.running < window {
            state.running += 1;
        } else {
            state.waiting.insert(urgency, (due + valid_until.since(due) / 2, waker.clone()));
            self.update_late_at(&state);
        }
        Turn { turns: Arc::clone(self), urgency }
    }

    fn update_late_at(&self, state: &TurnsState) {
        let late_at = state.waiting.values().next().map_or(Moment::NEVER, |(at, _)| *at);
        self.late_at.store(late_at.as_nanos(), Relaxed);
    }
}

impl Turn {
    /// Returns `None` if the turn has come, and otherwise when to ask again. A renewal that is late
    /// may use the whole window, in case near nodes have become slow.
    pub(super) fn still_to_come(&self, now: Moment) -> Option<Moment> {
        let mut state = lock(&self.turns.state);
        let (late_at, _) = *state.waiting.get(&self.urgency)?;
        if now < late_at {
            return Some(late_at);
        } else if state.running >= self.turns.window {
            return Some(Moment::NEVER);
        }
        state.waiting.remove(&self.urgency);
        state.running += 1;
        self.turns.update_late_at(&state);
        None
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = lock(&self.turns.state);
        let mut next = None;
        let was_running = state.waiting.remove(&self.urgency).is_none();
        if was_running {
            next = state.waiting.pop_first();
            if next.is_none() {
                state.running -= 1;
            }
        }
        self.turns.update_late_at(&state);
        drop(state);
        if let Some((_, (_, waker))) = next {
            waker.wake();
        }
    }
}
