//! A client's wait for all of its nodes, before its first lock.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use crate::moment::Moment;

#[derive(Default)]
pub(crate) struct FirstUse {
    began: OnceLock<Moment>,
    pub(super) is_over: AtomicBool,
    not_before: AtomicI64,
    /// Whether the client is lazy, and has yet to wait out a quarantine as connecting would have.
    pub(crate) owes_wait: AtomicBool,
    /// Whether that wait has been announced.
    pub(crate) is_announced: AtomicBool,
}

impl FirstUse {
    /// Returns when the client began to connect.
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
