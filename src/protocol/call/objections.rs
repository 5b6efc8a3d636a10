//! Giving every node its chance to object that our list of nodes is at odds with another client's.
//! A majority alone cannot show that, because the one node that both lists have may not be in it.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::moment::Moment;
use crate::protocol::cutoff::Cutoff;
use crate::protocol::node::trust::lists::{self, RELIED_ON};
use crate::protocol::quorum::{Quorum, STRAGGLERS};
use crate::protocol::vote::round::{Round, Votes};
use crate::protocol::vote::tally::Tally;
use crate::sync::lock;

/// After a win, a node that we have not heard from lately gets its usual round trip and this much
/// more to answer. It may be the only node that knows of another list, and be further away than the
/// rest.
const GRACE: Duration = Duration::from_millis(50);

/// Waits until every node has connected or failed to. That takes a node timeout at most for a list
/// that is new to the nodes, and a moment for one that they know. Later locks do not wait, unless
/// our list has just taken the place of another.
pub(super) async fn wait_before_first_lock(quorum: &Quorum, cutoff: Cutoff<'_>) {
    let host = &*quorum.host;
    if let Some(end) = quorum.first_use.held_off_until() {
        cutoff.until(end, |_| false).await;
    }
    if quorum.first_use.is_over.load(Relaxed) {
        return;
    }
    let mut limit = quorum.settings.node_timeout;
    if lists::is_known(&lock(&quorum.trust), quorum.nodes.len()) {
        limit = limit.min(STRAGGLERS);
    }
    let (began, now) = (quorum.first_use.begin(host.now()), host.now());
    // This wait leaves the lock half of the call's time at least.
    let deadline = (began + limit).min(now + cutoff.deadline.since(now) / 2);
    let all_have_tried =
        || quorum.nodes.iter().all(|node| node.health.is_up() || node.health.fault().is_some());
    cutoff
        .until(deadline, |waker| {
            lock(&quorum.trust).watch(waker);
            all_have_tried()
        })
        .await;
    quorum.first_use.is_over.store(all_have_tried() || host.now() >= deadline, Relaxed);
}

/// Returns the votes on an acquire that has won, once the silent nodes have had their chance. `span`
/// runs from the acquire's start to the latest end of this wait.
///
/// A node that does not know our list gets a node timeout. One that we have not heard from lately
/// gets a moment, unless it is known to need longer, and gets that only once. The others get no
/// time, so a slow node costs nothing.
pub(super) async fn wait_after_win(
    quorum: &Quorum,
    cutoff: Cutoff<'_>,
    round: &Round,
    span: Range<Moment>,
) -> Votes {
    let (start, now) = (span.start, quorum.host.now());
    let mut end = now;
    for node in (round.tally().pending() & quorum.up()).iter() {
        let mut trust = lock(&quorum.trust);
        let Some(entry) = trust.entry(node) else { continue };
        let usual = start + entry.round_trip;
        if entry.listed_as.is_none() && !lists::is_unrivalled(&trust, node, quorum.nodes.len()) {
            end = end.max(start + quorum.settings.node_timeout);
        } else if entry.confirmed + RELIED_ON < now && usual < now + 2 * GRACE {
            end = end.max(trust.await_quiet(node, usual + GRACE));
        }
    }
    if end > now {
        cutoff.votes(round, Tally::is_complete, end.min(span.end)).await
    } else {
        round.votes()
    }
}
