//! A waiter's stay in the queues.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::{Bid, Quorum, STRAGGLERS};
use crate::clock::Moment;
use crate::node::{Bell, Claim, NodeSet, Op, Place};
use crate::target::Target;

/// A place and its bell. Each attempt puts the place on the nodes. Dropping this leaves the queues.
pub(crate) struct Queued<'a> {
    quorum: &'a Quorum,
    target: &'a Arc<Target>,
    pub(super) place: Arc<Place>,
    pub(crate) bell: Arc<Bell>,
    has_won: bool,
}

impl Quorum {
    /// Takes the ticket after `last_ticket`. Ties go by the waiter's entry, so all nodes agree on the order.
    pub(crate) fn queue<'a>(&'a self, bid: &Bid<'a>, last_ticket: u64) -> Queued<'a> {
        let bell = self.wakes.register();
        let waiter =
            self.signature.waiter(self.wakes.client, bell.number, bid.target.mode, bid.label);
        let place = Arc::new(Place::new(waiter, last_ticket.saturating_add(1)));
        Queued { quorum: self, target: bid.target, place, bell, has_won: false }
    }

    /// The nodes whose wake-ups reach us.
    pub(crate) fn subscribed(&self) -> NodeSet {
        self.wakes.subscribed.get()
    }
}

impl Queued<'_> {
    /// Ends a wait that won. Its release clears the place from the nodes that did not grant.
    pub(crate) fn won(mut self) {
        self.has_won = true;
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let quorum = self.quorum;
        self.place.end();
        quorum.wakes.unregister(&self.bell);
        if !self.has_won {
            // A release of a claim that never held anything.
            let id = Uuid::new_v4();
            let claim = Claim::new(
                id,
                Arc::clone(self.target),
                id.to_string(),
                Some(Arc::clone(&self.place)),
            );
            let round = quorum.round(Moment::NEVER, Duration::ZERO, 0);
            quorum.ask(
                quorum.up(),
                &Arc::new(claim),
                Op::Release { not_before: None },
                Some(&round),
            );
            round.wait(
                |tally| tally.is_majority(tally.no) || tally.is_complete(),
                Moment::now() + STRAGGLERS,
            );
        }
    }
}
