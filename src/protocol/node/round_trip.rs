//! How quickly a connection answers, and so how far apart the batches of `lane/distant.rs` go.

use std::ops::Range;
use std::time::Duration;

use crate::moment::Moment;

/// Nearer than this, a node is limited by its processor, and fewer and larger batches are faster.
const DISTANT: Duration = Duration::from_millis(1);
/// A few slow replies may only show a busy moment.
const ENOUGH_REPLIES: u8 = 16;
/// How many batches go in one round trip.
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

    /// When another batch may go, given when the first and the last of those on their way went.
    pub(super) fn window(self, oldest: Moment, newest: Moment) -> Option<Range<Moment>> {
        // Turning to the reply a little early shows when the node has come nearer.
        let window = newest + self.least / DEPTH..oldest + self.least * 7 / 8;
        (self.replies >= ENOUGH_REPLIES && self.least > DISTANT && !window.is_empty())
            .then_some(window)
    }
}
