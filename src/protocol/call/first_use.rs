//! A client's wait for all of its nodes, before its first lock.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use crate::moment::Moment;

#[derive(Default)]
pub(crate) struct FirstUse {
    began: OnceLock<Moment>,
    pub(super) is_over: AtomicBool,
}

impl FirstUse {
    /// Returns when the client began to connect.
    pub(crate) fn begin(&self, now: Moment) -> Moment {
        *self.began.get_or_init(|| now)
    }
}
