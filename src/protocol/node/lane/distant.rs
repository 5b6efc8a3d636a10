//! Sending a distant node its next batch before it has answered the last. Otherwise a request that
//! has just missed a batch would take two round trips.

use std::ops::Range;
use std::time::Duration;

use super::Lane;
use crate::moment::Moment;
use crate::protocol::node::io::LaneIo;
use crate::protocol::node::outbox::Outgoing;
use crate::protocol::time::until;

/// Nearer than this, a node is limited by its processor, and fewer and larger batches are faster.
const DISTANT: Duration = Duration::from_millis(1);
/// A few slow replies may only show a busy moment.
const ENOUGH_REPLIES: u8 = 16;
/// How many batches go in one round trip.
const DEPTH: u32 = 2;
/// After this long with batches in flight, the lane lets them drain, so that the connection can be
/// checked.
const LONGEST_STREAM: Duration = Duration::from_millis(250);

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

    /// When another batch may go, given when the first and the last of those on their way went.
    fn window(self, oldest: Moment, newest: Moment) -> Option<Range<Moment>> {
        // Turning to the reply a little early shows when the node has come nearer.
        let window = newest + self.least / DEPTH..oldest + self.least * 7 / 8;
        (self.replies >= ENOUGH_REPLIES && self.least > DISTANT && !window.is_empty())
            .then_some(window)
    }
}

impl<Io: LaneIo> Lane<'_, Io> {
    /// Gathers a batch to send behind those in flight, in a stream that `began` then. It returns
    /// `None` if the lane should read a reply instead, as it always should for a node that is near.
    pub(super) async fn overlapping_batch(&mut self, began: Moment) -> Option<Vec<Outgoing>> {
        let (oldest, newest) = (self.in_flight.front()?, self.in_flight.back()?);
        let window = self.round_trip.window(oldest.sent, newest.sent)?;
        // Waiting for replicas holds up the connection, so nothing can be sent behind that.
        let may_overlap = self.node.min_replicas == 0
            && self.turned_away.is_empty()
            && !self.has_other_work()
            && !self.registration.is_due(self.quorum, self.index, window.start)
            && window.start < began + LONGEST_STREAM
            && !self.quorum.is_closed();
        if !may_overlap {
            return None;
        }
        until(self.host, window.start, |_| false).await;
        self.collect();
        if self.outbox.queue.is_empty() {
            if let Some(message) = self.io.wait(window.end, usize::MAX).await {
                self.accept(message);
            }
            self.collect();
        }
        let items = self.outbox.next_batch();
        if items.is_empty() { None } else { Some(items) }
    }
}
