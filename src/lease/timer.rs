//! The one thread that renews all of a client's leases and notices when they lapse.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::Lease;
use crate::clock::Moment;
use crate::engine::Engine;
use crate::sync::{lock, wait};

/// When a lease is next due. It is used only while the agenda is locked.
#[derive(Default)]
pub(super) struct Slot(Mutex<Option<Moment>>);

pub(crate) struct Timer {
    agenda: Mutex<Agenda>,
    changed: Condvar,
}

struct Agenda {
    /// By time, and then by the lease's address.
    due: BTreeMap<(Moment, usize), Arc<Lease>>,
    /// When the thread will wake unprompted. Only an earlier entry needs to wake it.
    wakes_at: Moment,
    is_stopped: bool,
}

impl Agenda {
    fn remove(&mut self, lease: &Lease) -> Option<Moment> {
        let at = lock(&lease.slot.0).take()?;
        self.due.remove(&(at, std::ptr::from_ref(lease).addr()));
        Some(at)
    }
}

impl Timer {
    pub(crate) fn new() -> Timer {
        let agenda = Agenda { due: BTreeMap::new(), wakes_at: Moment::ORIGIN, is_stopped: false };
        Timer { agenda: Mutex::new(agenda), changed: Condvar::new() }
    }

    /// Has the lease looked at no later than `at`. False if the timer has stopped.
    pub(super) fn schedule(&self, lease: &Arc<Lease>, at: Moment) -> bool {
        let mut agenda = lock(&self.agenda);
        if agenda.is_stopped {
            return false;
        }
        let at = agenda.remove(lease).map_or(at, |earlier| earlier.min(at));
        *lock(&lease.slot.0) = Some(at);
        agenda.due.insert((at, Arc::as_ptr(lease).addr()), Arc::clone(lease));
        if at < agenda.wakes_at {
            agenda.wakes_at = at;
            self.changed.notify_one();
        }
        true
    }

    pub(super) fn cancel(&self, lease: &Lease) {
        lock(&self.agenda).remove(lease);
    }

    /// Works on this thread until [`stop`](Timer::stop), and then abandons the leases that are left.
    pub(crate) fn run(&self, engine: &Engine) {
        while let Some(lease) = self.next() {
            if let Some(at) = lease.tick(engine)
                && !self.schedule(&lease, at)
            {
                lease.abandon(engine);
            }
        }
        let left = std::mem::take(&mut lock(&self.agenda).due);
        left.values().for_each(|lease| lease.abandon(engine));
    }

    fn next(&self) -> Option<Arc<Lease>> {
        let mut agenda = lock(&self.agenda);
        while !agenda.is_stopped {
            let now = Moment::now();
            let first =
                agenda.due.first_key_value().map(|((at, _), lease)| (*at, Arc::clone(lease)));
            // A promised waking is kept after its entry is gone, so that short-lived locks do not each wake us.
            let promised = if agenda.wakes_at > now { agenda.wakes_at } else { Moment::NEVER };
            agenda.wakes_at = match first {
                Some((at, lease)) if at <= now => {
                    agenda.remove(&lease);
                    agenda.wakes_at = Moment::ORIGIN;
                    return Some(lease);
                }
                Some((at, _)) => at.min(promised),
                None => promised,
            };
            agenda = match agenda.wakes_at {
                Moment::NEVER => self.changed.wait(agenda).unwrap_or_else(PoisonError::into_inner),
                at => wait(&self.changed, agenda, at),
            };
        }
        None
    }

    pub(crate) fn stop(&self) {
        lock(&self.agenda).is_stopped = true;
        self.changed.notify_one();
    }
}
