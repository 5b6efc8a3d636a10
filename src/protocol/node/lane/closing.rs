//! What a lane does once its client has closed: it delivers the releases that it owes, and no more.

use super::Lane;
use crate::format::fault::Fault;
use crate::protocol::node::io::LaneIo;

impl<Io: LaneIo> Lane<'_, Io> {
    pub(super) async fn close(&mut self) {
        self.outbox.take_backlog();
        while self.collect_what_is_owed() && self.node.health.fault().is_none() {
            // A node that is still connecting may have our key too, so it gets time to finish.
            self.exchange(self.quorum.settings.node_timeout).await;
        }
        self.fail_all(&Fault::closed());
        self.outbox.report_undelivered();
    }

    /// Takes in every message even if the outbox is full, and fails every request that is not owed.
    /// Returns whether any request is left.
    fn collect_what_is_owed(&mut self) -> bool {
        while let Some(message) = self.io.take() {
            self.accept(message);
            self.collect();
        }
        self.outbox.fail_where(|request| !request.is_owed(), &Fault::closed());
        !self.outbox.queue.is_empty()
    }
}
