//! The one thread that renews all of a client's leases and notices when they lapse.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Wake, Waker};

use crate::clock;
use crate::moment::Moment;
use crate::protocol::error::Loss;
use crate::protocol::lease::held::Lease;
use crate::protocol::lease::renewal::{first_due, tick};
use crate::protocol::quorum::Quorum;
use crate::sync::lock;

/// A lease that the timer looks after.
pub(crate) struct Held {
    pub(crate) lease: Lease,
    /// When it is next due. It is used only while the agenda is locked.
    due: Mutex<Option<Moment>>,
    timer: Arc<Timer>,
}

impl Held {
    /// Takes a lease that is ending off the agenda.
    pub(crate) fn forget(&self) {
        lock(&self.timer.agenda).remove(self);
    }

    /// Has the lease looked at no later than `at`. False if the timer has stopped.
    fn schedule(self: &Arc<Held>, at: Moment) -> bool {
        let mut agenda = lock(&self.timer.agenda);
        if agenda.is_stopped {
            return false;
        }
        let at = agenda.remove(self).map_or(at, |earlier| earlier.min(at));
        agenda.insert(self, at);
        if at < agenda.wakes_at {
            agenda.wakes_at = at;
            self.timer.changed.notify_one();
        }
        true
    }
}

impl Wake for Held {
    fn wake(self: Arc<Held>) {
        self.schedule(Moment::ORIGIN);
    }
}

pub(crate) struct Timer {
    agenda: Mutex<Agenda>,
    changed: Condvar,
}

struct Agenda {
    /// Every lease that has not ended: by time, and then by its address.
    due: BTreeMap<(Moment, usize), Arc<Held>>,
    /// When the thread will wake unprompted. Only an earlier entry needs to wake it.
    wakes_at: Moment,
    is_stopped: bool,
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
        let agenda = Agenda { due: BTreeMap::new(), wakes_at: Moment::ORIGIN, is_stopped: false };
        Timer { agenda: Mutex::new(agenda), changed: Condvar::new() }
    }

    pub(super) fn keep(self: &Arc<Timer>, lease: Lease, quorum: &Quorum) -> Arc<Held> {
        let held = Arc::new(Held { lease, due: Mutex::new(None), timer: Arc::clone(self) });
        if !held.schedule(first_due(&held.lease, quorum)) {
            held.lease.lose(quorum, Loss::Closed);
        }
        held
    }

    /// Every lease that has not ended.
    pub(crate) fn leases(&self) -> Vec<Arc<Held>> {
        lock(&self.agenda).due.values().cloned().collect()
    }

    /// Has every lease looked at now.
    pub(super) fn wake_all(&self) {
        self.leases().into_iter().for_each(Wake::wake);
    }

    /// Works on this thread until [`stop`](Timer::stop), and then ends the leases that are left.
    pub(super) fn run(&self, quorum: &Quorum) {
        while let Some(held) = self.next() {
            match tick(&held.lease, quorum, &Waker::from(Arc::clone(&held))) {
                Some(at) => drop(held.schedule(at)),
                None => held.forget(),
            }
        }
        for held in self.leases() {
            held.forget();
            held.lease.lose(quorum, Loss::Closed);
        }
    }

    fn next(&self) -> Option<Arc<Held>> {
        let mut agenda = lock(&self.agenda);
        while !agenda.is_stopped {
            let now = clock::now();
            let first = agenda.due.first_key_value().map(|((at, _), held)| (*at, Arc::clone(held)));
            // A promised waking is kept after its entry is gone, so that short-lived locks do not each wake us.
            let promised = if agenda.wakes_at > now { agenda.wakes_at } else { Moment::NEVER };
            let wakes_at = match first {
                Some((at, held)) if at <= now => {
                    agenda.remove(&held);
                    agenda.insert(&held, Moment::NEVER);
                    agenda.wakes_at = Moment::ORIGIN;
                    return Some(held);
                }
                Some((at, _)) => at.min(promised),
                None => promised,
            };
            agenda.wakes_at = wakes_at;
            agenda = clock::wait(&self.changed, agenda, wakes_at);
        }
        None
    }

    pub(super) fn stop(&self) {
        lock(&self.agenda).is_stopped = true;
        self.changed.notify_one();
    }
}
