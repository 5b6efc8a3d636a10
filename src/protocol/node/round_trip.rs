//! How quickly a connection answers, and so how far apart the batches of `lane/distant.rs` go.

use std::ops::Range;
use std::time::Duration;

use crate::moment::Moment;

/// A node that answers within this time is near. It is limited by its processor and not by the
/// network, so fewer and larger batches are faster.
const DISTANT: Duration = Duration::from_millis(1);
/// Batches overlap only after this many replies, because a few slow ones may only show a busy
/// moment.
const ENOUGH_REPLIES: u8 = 16;
/// A distant node is sent this many batches in the time of one round trip.
const DEPTH: u32 = 2;

/// The least time in which a connection has answered.
#[derive(Clone, Copy, Default)]
pub(super) struct RoundTrip {
    least: Duration,
    replies: u8,
}

impl RoundTrip {
    pub(super) fn note_reply(&mut self, took: Duration) {
        self.least = if self.replies == 0 { took } else { self.least.min(took) };
        self.replies = self.replies.saturating_add(1);
    }

    pub(super) fn is_near(self) -> bool {
        self.replies > 0 && self.least <= DISTANT
    }

    /// Returns the span in which another batch may be sent, given when the oldest and the newest
    /// batch in flight were sent. It returns `None` if the lane should wait for a reply instead.
    pub(super) fn window(self, oldest: Moment, newest: Moment) -> Option<Range<Moment>> {
        // The window ends a little before the oldest reply is expected. Otherwise the lane could
        // never measure a round trip that has become shorter.
        let window = newest + self.least / DEPTH..oldest + self.least * 7 / 8;
        (self.replies >= ENOUGH_REPLIES && !self.is_near() && !window.is_empty()).then_some(window)
    }
}
