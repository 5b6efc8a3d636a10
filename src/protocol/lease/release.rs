//! Giving a lock up.

use std::sync::Arc;
use std::time::Duration;

use super::writing::wait_until_written;
use crate::moment::Moment;
use crate::protocol::error::{Error, Loss};
use crate::protocol::heal::tombstones;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::Round;
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::Ownership;

/// Releases a valid lock on every node that may have the key. It waits for a majority to answer,
/// and for the other lanes to write it. If `not_before` is still to come, the key expires then
/// instead.
///
/// It fails as lost if a majority did not have the key. It fails as unavailable if too few nodes
/// answered, and the others are then told when they return.
pub(super) async fn release(
    quorum: &Quorum,
    claim: &Arc<Claim>,
    not_before: Option<Moment>,
) -> Result<(), Error> {
    let (host, now) = (&*quorum.host, quorum.host.now());
    let round = quorum.round_for_valid_lock(now, claim.longest_lease());
    post(quorum, claim, not_before, Some(&round));
    let votes = round
        .wait(host, |tally| tally.released().is_some(), now + quorum.settings.longest_answer())
        .await;
    wait_until_written(quorum, claim, host.now().since(now)).await;
    match votes.tally.without_more_votes().released() {
        Some(Ownership::Confirmed) => Ok(()),
        Some(Ownership::Lost) => {
            Err(Error::lost(claim.target.to_string(), Loss::Gone, "", Vec::new()))
        }
        _ => {
            let what = format!(
                "cannot release lock {}, which stays until its nodes return or it expires",
                claim.target
            );
            Err(quorum.unavailable(&what, quorum.causes(&votes)))
        }
    }
}

/// Posts the release of a valid lock, and does not wait.
pub(super) fn post(
    quorum: &Quorum,
    claim: &Arc<Claim>,
    not_before: Option<Moment>,
    round: Option<&Arc<Round>>,
) {
    let keep = not_before.map_or(Duration::ZERO, |moment| moment.since(quorum.host.now()));
    // Nothing renews a key that `min_hold` keeps, so this is its last chance to reach the nodes that
    // missed the acquire.
    if !keep.is_zero() {
        for node in quorum.those(|node| !node.backlog.is_long()).iter() {
            claim.reach(node, keep);
        }
    }
    let op = Op::Release { not_before, spreads: !keep.is_zero(), is_everywhere: true };
    let nodes = end(quorum, claim);
    quorum.ask(nodes, claim, op, tombstones::watch_release(quorum, claim, round).as_ref());
    quorum.recent_slots.note_release(claim);
}

/// Posts the release of whatever is left of a lock that was lost.
pub(super) fn discard(quorum: &Quorum, claim: &Arc<Claim>, not_before: Option<Moment>) {
    let op = Op::Release { not_before, spreads: false, is_everywhere: true };
    quorum.ask(end(quorum, claim), claim, op, None);
}

/// Ends the claim, and returns the nodes that may have its key or its place.
fn end(quorum: &Quorum, claim: &Claim) -> NodeSet {
    // Healing may have copied a long lock to any node, also to one that we never asked.
    if tombstones::is_long(quorum, claim) {
        for node in quorum.those(|node| node.health.is_up() && !node.backlog.is_long()).iter() {
            claim.reach(node, claim.longest_lease());
        }
    }
    let reached = claim.end();
    debug_assert!((reached - quorum.everyone()).is_empty(), "it has reached only our nodes");
    if claim.place.is_some() { reached | quorum.up() } else { reached }
}
