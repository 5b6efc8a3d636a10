//! Sending a distant node its next batch before it has answered the last. Otherwise a request that
//! has just missed a batch would take two round trips.

use std::time::Duration;

use super::Lane;
use crate::moment::Moment;
use crate::protocol::node::io::LaneIo;
use crate::protocol::node::outbox::Outgoing;
use crate::protocol::time::until;

/// After this long with batches in flight, the lane lets them drain, so that the connection can be
/// checked.
const LONGEST_STREAM: Duration = Duration::from_millis(250);

impl<Io: LaneIo> Lane<'_, Io> {
    /// Gathers a batch to send behind those in flight. `began` is when the stream's first batch was
    /// sent. It returns `None` if the lane should read a reply instead, as it always should for a
    /// node that is near.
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
