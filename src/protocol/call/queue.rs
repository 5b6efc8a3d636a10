//! A waiter's stay in the queues.

use std::sync::Arc;
use std::time::Duration;

use super::parked::Parked;
use crate::format::target::{Mode, Target};
use crate::moment::{Moment, millis};
use crate::protocol::node::bell::Bell;
use crate::protocol::quorum::{Quorum, STRAGGLERS};
use crate::protocol::time::{Awaited, until};
use crate::protocol::vote::claim::{Claim, Place};
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::{Enough, Round};
use crate::protocol::vote::set::NodeSet;

/// The longest that a waiter puts off queueing for the sake of its subscriptions.
const LONGEST_SUBSCRIBING: Duration = Duration::from_secs(1);

/// A place and its bell. Each round puts the place on the nodes. Dropping this leaves the queues.
pub(super) struct Queued<'a> {
    quorum: &'a Quorum,
    target: &'a Arc<Target>,
    pub(super) place: Arc<Place>,
    pub(super) bell: Arc<Bell>,
    /// Whether wake-ups reach the bell. A call that only settles a split vote does not listen.
    pub(super) listens: bool,
    /// The last round's acquire, if the nodes may still run it.
    pub(super) parked: Option<Parked>,
}

impl<'a> Queued<'a> {
    /// Takes a ticket after `last_ticket`. Ties go by the waiter's entry, so all nodes agree on the order.
    ///
    /// A waiter has no place on a node while it has that node's grant, and may yet step back. So
    /// that we do not pass a waiter whom we cannot see, a ticket is at least the nodes' time.
    pub(super) fn new(
        quorum: &'a Quorum,
        target: &'a Arc<Target>,
        label: &str,
        last_ticket: u64,
    ) -> Queued<'a> {
        let bell = quorum.wakes.new_bell();
        let waiter =
            quorum.settings.signature.waiter(quorum.wakes.client, bell.number, target, label);
        let time = millis(quorum.nodes_time(quorum.host.now()));
        let place = Arc::new(Place::new(waiter, last_ticket.saturating_add(1).max(time)));
        Queued { quorum, target, place, bell, listens: false, parked: None }
    }

    /// Listens for wake-ups, and waits until a majority sends them or will not. Only a place that
    /// says it is subscribed is skipped when its waiter dies. A later subscription rings the bell.
    pub(super) async fn subscribe(&mut self, deadline: Moment, is_cancelled: impl Fn() -> bool) {
        let (quorum, now) = (self.quorum, self.quorum.host.now());
        quorum.wakes.listen(&self.bell, now);
        self.listens = true;
        let deadline = deadline.min(now + quorum.settings.node_timeout.min(LONGEST_SUBSCRIBING));
        until(&*quorum.host, deadline, Awaited::Change, |waker| {
            self.bell.rung_by(waker);
            quorum.is_majority(quorum.wakes.tried().len()) || is_cancelled()
        })
        .await;
    }

    /// Ends a wait that won. Its release clears the place from the nodes that did not grant, which is
    /// too late for those who could share the lock meanwhile.
    pub(super) fn won(mut self, claim: &Claim) {
        self.place.end();
        if self.target.mode != Mode::Exclusive {
            self.post_leave(
                self.quorum.up() - (claim.reached() - claim.unanswered.get() - claim.refused.get()),
                None,
            );
        }
    }

    /// Leaves the queues, and gives that a moment, so that the caller's next call is not behind it.
    pub(super) async fn leave(mut self) {
        let host = &*self.quorum.host;
        let round = self.quorum.round(Moment::NEVER, Duration::ZERO);
        self.post_leave(self.quorum.up(), Some(&round));
        let has_left: Enough = |tally| tally.is_majority(tally.no) || tally.is_complete();
        round.wait(host, has_left, host.now() + STRAGGLERS).await;
    }

    /// A release of a claim that never held anything.
    fn post_leave(&mut self, nodes: NodeSet, round: Option<&Arc<Round>>) {
        self.place.end();
        self.parked.take().into_iter().for_each(|parked| parked.undo(self.quorum));
        let (id, place) = (self.quorum.host.new_id(), Some(Arc::clone(&self.place)));
        let claim = Arc::new(Claim::new(id, Arc::clone(self.target), id.to_string(), place));
        self.quorum.ask(nodes, &claim, Op::UNDO, round);
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        if !self.place.is_over() {
            self.post_leave(self.quorum.up(), None);
        }
        self.quorum.wakes.stop_listening(&self.bell, self.quorum.host.now());
    }
}
