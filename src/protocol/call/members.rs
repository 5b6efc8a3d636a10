//! Giving every node its chance to say that our list of nodes is at odds with another. A majority
//! alone cannot say that: the one node that both lists have may not be part of it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::asker::Asker;
use crate::moment::Moment;
use crate::protocol::node::listing::{self, RELIED_ON};
use crate::protocol::quorum::STRAGGLERS;
use crate::protocol::time::{Awaited, until};
use crate::protocol::vote::round::{Round, Votes};
use crate::protocol::vote::tally::Tally;
use crate::sync::lock;

/// A won round gives a node that has not been heard from lately its usual time, and this much more.
/// It may be the only node that knows of another list, and be further away than the rest.
const GRACE: Duration = Duration::from_millis(50);

/// Waits until every node has connected or failed to. That is a node timeout at most for a list
/// that is new to the nodes, and a moment for one that they know.
pub(super) async fn meet_all(asker: &Asker<'_>) {
    let (quorum, host) = (asker.quorum, &*asker.quorum.host);
    if let Some(end) = quorum.first_use.held_off_until() {
        until(host, end.min(asker.deadline), Awaited::Change, |_| (asker.cancellation)().is_some())
            .await;
    }
    if quorum.first_use.is_over.load(Relaxed) {
        return;
    }
    let limit = match listing::is_known(&lock(&quorum.trust), quorum.nodes.len()) {
        true => STRAGGLERS.min(quorum.settings.node_timeout),
        false => quorum.settings.node_timeout,
    };
    // Half of the call's time is left for the lock in any case.
    let (began, now) = (quorum.first_use.begin(host.now()), host.now());
    let deadline = (began + limit).min(now + asker.deadline.since(now) / 2);
    let are_met =
        || quorum.nodes.iter().all(|node| node.health.is_up() || node.health.fault().is_some());
    until(host, deadline, Awaited::Reply, |waker| {
        lock(&quorum.trust).watch(waker);
        are_met() || (asker.cancellation)().is_some()
    })
    .await;
    quorum.first_use.is_over.store(are_met() || host.now() >= deadline, Relaxed);
}

/// The votes on an acquire that began at `start` and is won, once the nodes that are still silent
/// have had their chance. One that does not know our list gets a node timeout. One that has not been
/// heard from lately gets a moment, once, unless it is known to need longer. The others get none.
pub(super) async fn hear_out(
    asker: &Asker<'_>,
    round: &Round,
    (start, deadline): (Moment, Moment),
) -> Votes {
    let (quorum, now) = (asker.quorum, asker.quorum.host.now());
    let timeout = quorum.settings.node_timeout;
    let mut end = now;
    for node in (round.tally().pending() & quorum.up()).iter() {
        let mut trust = lock(&quorum.trust);
        let Some(entry) = trust.entry(node) else { continue };
        if entry.listed_as.is_none() && !listing::is_unrivalled(&trust, node, quorum.nodes.len()) {
            end = end.max(start + timeout);
        } else if entry.confirmed + RELIED_ON < now && start + entry.round_trip < now + 2 * GRACE {
            let usual = start + entry.round_trip;
            end = end.max(trust.await_quiet(node, usual + GRACE));
        }
    }
    match end > now {
        true => asker.wait(round, Tally::is_complete, end.min(deadline)).await,
        false => round.votes(),
    }
}
