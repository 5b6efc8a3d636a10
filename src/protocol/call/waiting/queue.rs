//! A call's stay in the queue. Each node has a queue for each name, and grants only to the waiter
//! at its head. A waiter has the same ticket on all nodes, so they all agree on the order.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::inbox::Inbox;
use super::parked::Parked;
use crate::format::target::{Mode, Target};
use crate::moment::{Moment, millis};
use crate::protocol::call::acquire::{LockCall, Win};
use crate::protocol::cutoff::Cutoff;
use crate::protocol::error::Error;
use crate::protocol::host::Event;
use crate::protocol::quorum::{Quorum, STRAGGLERS};
use crate::protocol::vote::claim::{Claim, Place};
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::{Enough, Round};
use crate::protocol::vote::set::NodeSet;

/// A waiter waits at most this long for its subscriptions before it joins the queue.
const LONGEST_SUBSCRIBING: Duration = Duration::from_secs(1);

/// A call that waits in the queue. Each of its rounds puts the place on the nodes, or refreshes it
/// there. Dropping this leaves the queue.
pub(crate) struct Queued<'a> {
    quorum: &'a Quorum,
    target: &'a Arc<Target>,
    pub(crate) place: Arc<Place>,
    pub(crate) inbox: Arc<Inbox>,
    /// Whether wake-ups reach the inbox. A call that only settles a split vote does not listen.
    pub(crate) listens: bool,
    /// The last round's acquire, if the nodes may still grant it.
    pub(crate) parked: Option<Parked>,
}

impl<'a> Queued<'a> {
    /// Takes a ticket after `last_ticket`. If `waits_until` gives a deadline, it also reports `why`
    /// the call waits, and subscribes to wake-ups.
    pub(crate) async fn join(
        call: &LockCall<'a>,
        last_ticket: u64,
        waits_until: Option<Moment>,
        why: Option<&Error>,
    ) -> Queued<'a> {
        let LockCall { quorum, target, label, cancellation, .. } = *call;
        let inbox = quorum.subscriptions.new_inbox();
        let client = quorum.subscriptions.client;
        // The nodes sort equal tickets by this text, so they agree on those too.
        let waiter = quorum.settings.signature.waiter(client, inbox.number, target, label);
        // A waiter has no place on a node while it has that node's grant, which it may yet undo. A
        // ticket is at least the nodes' time, so that we do not pass such a waiter unseen.
        let time = millis(quorum.nodes_time(quorum.host.now()));
        let place = Arc::new(Place::new(waiter, last_ticket.saturating_add(1).max(time)));
        let mut queued = Queued { quorum, target, place, inbox, listens: false, parked: None };
        if let Some(deadline) = waits_until {
            if let Some(error) = why {
                quorum.host.report(Event::Waiting(target, error));
            }
            queued.subscribe(Cutoff::new(quorum, deadline, cancellation)).await;
        }
        queued
    }

    /// Listens for wake-ups, and waits until a majority sends them or has failed to. This comes
    /// first because a node skips a dead waiter only if its place says that it was subscribed.
    async fn subscribe(&mut self, cutoff: Cutoff<'_>) {
        let (quorum, now) = (self.quorum, self.quorum.host.now());
        quorum.subscriptions.listen(&self.inbox, now);
        self.listens = true;
        let deadline = now + quorum.settings.node_timeout.min(LONGEST_SUBSCRIBING);
        cutoff
            .until(deadline, |waker| {
                // Each change in the subscriptions wakes the inbox.
                self.inbox.woken_by(waker);
                quorum.is_majority(quorum.subscriptions.tried().len())
            })
            .await;
    }

    /// Ends the parked acquire, if there is one, and returns its win if it has won. It stays parked
    /// only if the call `will_sleep` and no node has granted it.
    pub(crate) async fn collect_parked(
        &mut self,
        cutoff: Cutoff<'_>,
        will_sleep: bool,
    ) -> Option<Win> {
        let parked =
            self.parked.take_if(|parked| !will_sleep || parked.has_grant(Waker::noop()))?;
        parked.collect(self.quorum, cutoff, &self.inbox).await
    }

    /// Ends a wait that has won. A node that granted the lock has removed the place, and the others
    /// do so at the release. But until then the place would hold up waiters who could share the
    /// lock, so a reader or a permit's holder removes it now.
    pub(crate) fn leave_as_winner(mut self, claim: &Claim) {
        self.place.end();
        if self.target.mode != Mode::Exclusive {
            let up = self.quorum.up();
            let granted = claim.reached() - claim.unanswered.get() - claim.refused.get();
            self.post_leave(up - granted, None);
        }
    }

    /// Leaves the queue, and waits a moment for the nodes, so that the caller's next call does not
    /// find this place ahead of it.
    pub(crate) async fn leave(mut self) {
        let host = &*self.quorum.host;
        let round = self.quorum.round_without_quarantine();
        self.post_leave(self.quorum.up(), Some(&round));
        let has_left: Enough = |tally| tally.is_majority(tally.no) || tally.is_complete();
        round.wait(host, has_left, host.now() + STRAGGLERS).await;
    }

    /// Removes the place from `nodes`, by releasing a claim that has the place and never had a key.
    fn post_leave(&mut self, nodes: NodeSet, round: Option<&Arc<Round>>) {
        self.place.end();
        if let Some(parked) = self.parked.take() {
            parked.undo(self.quorum);
        }
        let (id, place) = (self.quorum.host.new_id(), Some(Arc::clone(&self.place)));
        let claim = Arc::new(Claim::new(id, Arc::clone(self.target), id.to_string(), place));
        self.quorum.ask(nodes, &claim, Op::WITHDRAW, round);
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        if !self.place.is_over() {
            self.post_leave(self.quorum.up(), None);
        }
        self.quorum.subscriptions.stop_listening(&self.inbox, self.quorum.host.now());
    }
}

/// Sleeps until `end`, or until a parked acquire is granted or a node in `heeds` sends a wake-up.
/// Returns whether such a wake-up came.
pub(crate) async fn sleep(
    call: &LockCall<'_>,
    queued: Option<&Queued<'_>>,
    end: Moment,
    heeds: NodeSet,
) -> bool {
    let mut was_woken = false;
    Cutoff::new(call.quorum, Moment::NEVER, call.cancellation)
        .until(end, |waker| {
            let Some(Queued { inbox, parked, .. }) = queued else { return false };
            was_woken = !(inbox.woken_by(waker) & heeds).is_empty();
            was_woken || parked.as_ref().is_some_and(|parked| parked.has_grant(waker))
        })
        .await;
    was_woken
}
