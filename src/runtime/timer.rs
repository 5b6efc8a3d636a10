//! Renews all of a client's leases and notices when they lapse, so that no guard needs a thread.
//!
//! | a lease's `due` | meaning | what changes it |
//! |---|---|---|
//! | a time | The lease waits on the agenda. | The time comes, or a reply brings it forward. |
//! | `NEVER` | The timer is dealing with the lease, which stays listed so that closing finds it. | The timer schedules or forgets it. |
//! | `None` | The lease is not on the agenda. | It is scheduled. |

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Wake, Waker, ready};

use super::blocking::SystemClock;
use crate::clock;
use crate::moment::Moment;
use crate::protocol::error::Loss;
use crate::protocol::lease::held::Lease;
use crate::protocol::lease::renewal::{first_due, tick};
use crate::protocol::quorum::Quorum;
use crate::protocol::time::Time;
use crate::sync::lock;

/// The timer shares its thread, so it lets the other work run after this many leases in a row.
const LEASES_PER_TURN: usize = 256;

/// A lease that the timer looks after.
pub(crate) struct Held {
    pub(crate) lease: Lease,
    /// This lets the agenda find the lease's entry. It is used only while the agenda is locked.
    due: Mutex<Option<Moment>>,
    timer: Arc<Timer>,
}

impl Held {
    /// Takes a lease that is ending off the agenda.
    pub(crate) fn forget(&self) {
        lock(&self.timer.agenda).remove(self);
    }

    /// Makes the timer look at the lease no later than `at`. Returns false if the timer has
    /// stopped.
    fn schedule(self: &Arc<Held>, at: Moment) -> bool {
        let mut agenda = lock(&self.timer.agenda);
        if agenda.is_stopped {
            return false;
        }
        let at = agenda.remove(self).map_or(at, |earlier| earlier.min(at));
        agenda.insert(self, at);
        if at < agenda.wakes_at {
            agenda.wakes_at = at;
            wake_timer(agenda);
        }
        true
    }
}

impl Wake for Held {
    fn wake(self: Arc<Held>) {
        self.schedule(Moment::ORIGIN);
    }
}

/// Renews a client's leases. Its [`run`](Timer::run) is one of the tasks of the timer's thread.
pub(crate) struct Timer {
    agenda: Mutex<Agenda>,
}

/// The list of when the timer must next look at each lease.
struct Agenda {
    /// This has every lease that has not ended, in order of time. A lease's address breaks ties.
    due: BTreeMap<(Moment, usize), Arc<Held>>,
    /// The timer will wake by itself at this time, so only an earlier entry needs to wake it.
    wakes_at: Moment,
    /// The timer leaves its waker here whenever it goes to sleep.
    waker: Option<Waker>,
    is_stopped: bool,
}

/// Wakes the timer. It unlocks the agenda first, because the timer needs that as soon as it wakes.
fn wake_timer(mut agenda: MutexGuard<'_, Agenda>) {
    let waker = agenda.waker.take();
    drop(agenda);
    if let Some(waker) = waker {
        waker.wake();
    }
}

impl Agenda {
    fn insert(&mut self, held: &Arc<Held>, at: Moment) {
        *lock(&held.due) = Some(at);
        self.due.insert((at, Arc::as_ptr(held).addr()), Arc::clone(held));
    }

    fn remove(&mut self, held: &Held) -> Option<Moment> {
        let at = lock(&held.due).take()?;
        self.due.remove(&(at, std::ptr::from_ref(held).addr()));
        Some(at)
    }
}

impl Timer {
    pub(super) fn new() -> Timer {
        let agenda = Agenda {
            due: BTreeMap::new(),
            wakes_at: Moment::ORIGIN,
            waker: None,
            is_stopped: false,
        };
        Timer { agenda: Mutex::new(agenda) }
    }

    pub(super) fn keep(self: &Arc<Timer>, lease: Lease, quorum: &Quorum) -> Arc<Held> {
        let held = Arc::new(Held { lease, due: Mutex::new(None), timer: Arc::clone(self) });
        if !held.schedule(first_due(&held.lease, quorum)) {
            held.lease.lose(quorum, Loss::Closed);
        }
        held
    }

    /// Returns every lease that has not ended.
    pub(crate) fn leases(&self) -> Vec<Arc<Held>> {
        lock(&self.agenda).due.values().cloned().collect()
    }

    /// Makes every lease due now.
    pub(super) fn wake_all(&self) {
        self.leases().into_iter().for_each(Wake::wake);
    }

    /// Looks after the leases until [`stop`](Timer::stop), and then ends those that are left.
    pub(super) async fn run(&self, quorum: &Quorum) {
        poll_fn(|context| self.take_turn(quorum, context.waker())).await;
        for held in self.leases() {
            held.forget();
            held.lease.lose(quorum, Loss::Closed);
        }
    }

    /// Deals with the leases that are due. It is ready once the timer has been stopped.
    fn take_turn(&self, quorum: &Quorum, waker: &Waker) -> Poll<()> {
        for _ in 0..LEASES_PER_TURN {
            let Some(held) = ready!(self.next_due(waker)) else { return Poll::Ready(()) };
            match tick(&held.lease, quorum, &Waker::from(Arc::clone(&held))) {
                Some(at) => drop(held.schedule(at)),
                None => held.forget(),
            }
        }
        waker.wake_by_ref();
        Poll::Pending
    }

    /// Returns the next lease that is due, or `None` once the timer has been stopped.
    fn next_due(&self, waker: &Waker) -> Poll<Option<Arc<Held>>> {
        let mut agenda = lock(&self.agenda);
        if agenda.is_stopped {
            return Poll::Ready(None);
        }
        let now = clock::now();
        let first = agenda.due.first_key_value().map(|((at, _), held)| (*at, Arc::clone(held)));
        // The timer keeps the time at which it planned to wake, even if the lease that was due then
        // has ended. Otherwise each new short-lived lock would be the earliest on the agenda, and
        // would have to wake the timer.
        let planned = if agenda.wakes_at > now { agenda.wakes_at } else { Moment::NEVER };
        agenda.wakes_at = match first {
            Some((at, held)) if at <= now => {
                agenda.remove(&held);
                agenda.insert(&held, Moment::NEVER);
                agenda.wakes_at = Moment::ORIGIN;
                return Poll::Ready(Some(held));
            }
            Some((at, _)) => at.min(planned),
            None => planned,
        };
        agenda.waker = Some(waker.clone());
        SystemClock.wake_at(agenda.wakes_at);
        Poll::Pending
    }

    pub(super) fn stop(&self) {
        let mut agenda = lock(&self.agenda);
        agenda.is_stopped = true;
        wake_timer(agenda);
    }
}
