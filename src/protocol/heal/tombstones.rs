//! Keeping healing from bringing back a lock that was released.
//!
//! Healing copies *long* locks, whose lease is longer than the quarantine. If one node misses such a
//! lock's release, its key could be copied to a node that loses its data, and be on a majority again.
//! So that release leaves a tombstone on the other nodes, which wins over a copy.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::protocol::node::trust::data::Fill;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::{Op, Request};
use crate::protocol::vote::round::Round;
use crate::protocol::vote::set::NodeSet;
use crate::sync::lock;

/// Whether healing would copy the claim's lock.
pub(crate) fn is_long(quorum: &Quorum, claim: &Claim) -> bool {
    quorum.heals() && claim.longest_lease() > quorum.settings.quarantine
}

/// Whether a node may yet be given a copy of the claim's lock, so that its release needs a
/// tombstone. The copy could come from a node that is down and misses the release, or from a client
/// that is filling a node and has read the lock already.
pub(crate) fn may_copy(quorum: &Quorum, claim: &Claim) -> bool {
    let is_troubled = |node: usize| {
        let fill = lock(&quorum.trust).data(node).map(|data| data.fill);
        match quorum.nodes[node].health.is_up() {
            true => fill == Some(Fill::Lacking),
            false => claim.reached().contains(node),
        }
    };
    is_long(quorum, claim) && quorum.everyone().iter().any(is_troubled)
}

/// Has the other nodes leave a tombstone after all, if `node` seemed well and has then failed the
/// release of a long lock.
pub(crate) fn note_missed_release(quorum: &Quorum, node: usize, request: &Request) {
    let (claim, Op::Release { not_before, is_everywhere: true, .. }) =
        (&request.claim, &request.op)
    else {
        return;
    };
    if claim.tombstone_if_missed.swap(false, SeqCst) {
        let others = claim.reached() - NodeSet::only(node);
        for other in others.iter() {
            claim.needs_tombstone.insert(other);
        }
        let op = Op::Release { not_before: *not_before, spreads: false, is_everywhere: true };
        quorum.ask(others, claim, op, None);
    }
}

/// Returns the round in which to post a release. A long lock's release that leaves no tombstone
/// always gets one, because closing must wait to see whether a node misses it.
pub(crate) fn watch_release(
    quorum: &Quorum,
    claim: &Claim,
    round: Option<&Arc<Round>>,
) -> Option<Arc<Round>> {
    if !is_long(quorum, claim) || may_copy(quorum, claim) {
        return round.cloned();
    }
    claim.tombstone_if_missed.store(true, SeqCst);
    let round = round.cloned().unwrap_or_else(|| quorum.round_without_quarantine());
    // Each lane keeps its order, so waiting for the latest release waits for all before it too.
    *lock(&quorum.last_long_release) = Some(Arc::clone(&round));
    Some(round)
}
