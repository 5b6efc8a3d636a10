//! The waits that a client owes before its first lock.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use crate::moment::Moment;

/// How far a client has got with those waits. All of its calls share this.
#[derive(Default)]
pub(crate) struct FirstUse {
    began: OnceLock<Moment>,
    /// Whether every node has had its time to connect.
    pub(super) is_over: AtomicBool,
    /// The moment before which no lock may be taken, in nanoseconds. It is 0 if there is none.
    not_before: AtomicI64,
    /// Whether the client is lazy, and has yet to wait out a quarantine as connecting would have.
    pub(crate) owes_wait: AtomicBool,
    /// Whether the log has been told that the client is waiting out a quarantine.
    pub(crate) is_announced: AtomicBool,
}

impl FirstUse {
    /// Returns when the client began to connect, which is `now` if this is the first call.
    pub(crate) fn begin(&self, now: Moment) -> Moment {
        *self.began.get_or_init(|| now)
    }

    /// Has lock calls wait until `end`, because our list has just taken the place of another.
    pub(crate) fn hold_off(&self, end: Moment) {
        self.not_before.fetch_max(end.as_nanos(), SeqCst);
    }

    pub(super) fn held_off_until(&self) -> Option<Moment> {
        Some(self.not_before.load(SeqCst)).filter(|end| *end != 0).map(Moment::from_nanos)
    }
}
