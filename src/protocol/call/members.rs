//! Giving every node its chance to say that our list of nodes is at odds with another. A majority
//! alone cannot say that: the one node that both lists have may not be part of it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::asker::Asker;
use crate::moment::Moment;
use crate::protocol::node::listing::{self, RELIED_ON};
use crate::protocol::node::trust::Trust;
use crate::protocol::quorum::STRAGGLERS;
use crate::protocol::time::{Awaited, until};
use crate::protocol::vote::round::{Round, Votes};
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::Tally;
use crate::sync::lock;

/// A won round gives a node that has not been heard from lately this part of the node timeout, up to
/// this long. It may be the only node that knows of another list, and be further away than the rest.
const GRACE: (u32, Duration) = (5, Duration::from_secs(1));

/// Waits until every node has connected or failed to. That is a node timeout at most for a list
/// that is new to the nodes, and a moment for one that they know.
pub(super) async fn meet_all(asker: &Asker<'_>) {
    let (quorum, host) = (asker.quorum, &*asker.quorum.host);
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
/// have had their chance. One that has not yet been told our list gets a node timeout. One that has
/// not been heard from lately gets a moment, once. The others get none.
pub(super) async fn hear_out(
    asker: &Asker<'_>,
    round: &Round,
    (start, deadline): (Moment, Moment),
) -> Votes {
    let (quorum, host) = (asker.quorum, &*asker.quorum.host);
    let silent = |round: &Round| round.tally().pending() & quorum.up();
    let is_untold =
        |trust: &Trust, node| trust.entry(node).is_some_and(|it| it.listed_as.is_none());
    let (mut untold, mut has_quiet) = (NodeSet::default(), false);
    let awaited = silent(round);
    for node in awaited.iter() {
        let mut trust = lock(&quorum.trust);
        if is_untold(&trust, node) {
            untold.insert(node);
        }
        has_quiet |= trust.is_newly_quiet(node, host.now() - RELIED_ON);
    }
    if has_quiet {
        let grace =
            host.now().since(start).max(GRACE.1.min(quorum.settings.node_timeout / GRACE.0));
        asker.wait(round, Tally::is_complete, deadline.min(host.now() + grace)).await;
    }
    if !untold.is_empty() {
        let deadline = deadline.min(asker.deadline).min(start + quorum.settings.node_timeout);
        until(host, deadline, Awaited::Reply, |waker| {
            let (is_complete, silent) = (round.has(Tally::is_complete, waker), silent(round));
            let mut trust = lock(&quorum.trust);
            trust.watch(waker);
            let is_stale =
                |node| trust.entry(node).is_some_and(|it| it.confirmed + RELIED_ON <= host.now());
            is_complete
                || !(silent & untold).iter().any(|node| is_untold(&trust, node) || is_stale(node))
        })
        .await;
    }
    round.votes()
}
