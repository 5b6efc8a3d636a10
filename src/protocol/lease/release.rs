//! Giving a lock up.

use std::sync::Arc;
use std::time::Duration;

use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::heal;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::{Awaited, until};
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::Round;
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::Standing;

/// However quick the majority is, a lane that is this far behind it is not slow.
const USUAL_LAG: Duration = Duration::from_micros(250);

pub(super) enum Released {
    Done,
    /// A majority did not have the key.
    Lost,
    /// Too few nodes answered. The others are told when they return.
    Unconfirmed(Error),
}

/// Releases a valid lock on every node that may have the key, and waits for a majority to answer
/// and for the other lanes to write it.
pub(super) async fn release(
    quorum: &Quorum,
    claim: &Arc<Claim>,
    not_before: Option<Moment>,
) -> Released {
    let (host, now) = (&*quorum.host, quorum.host.now());
    let round = quorum.round_for_valid_lock(now, claim.longest_lease());
    post(quorum, claim, not_before, Some(&round));
    let votes = round
        .wait(host, |tally| tally.released().is_some(), now + quorum.settings.patience())
        .await;
    wait_until_written(quorum, claim, host.now().since(now)).await;
    match votes.tally.closed().released() {
        Some(Standing::Held) => Released::Done,
        Some(Standing::Lost) => Released::Lost,
        _ => {
            let what = format!(
                "cannot release lock {}, which stays until its nodes return or it expires",
                claim.target
            );
            Released::Unconfirmed(quorum.unavailable(&what, quorum.causes(&votes)))
        }
    }
}

/// Waits until the release is on its way to each connected node that may have the key, so that the
/// process may exit. A majority `took` this long to answer it.
async fn wait_until_written(quorum: &Quorum, claim: &Claim, took: Duration) {
    debug_assert!(claim.has_ended(), "a claim that is being released reaches no further node");
    let (host, written) = (&*quorum.host, &claim.release_written);
    let unwritten = (claim.reached() & quorum.up()) - written.nodes();
    if unwritten.is_empty() {
        return;
    }
    // All these waits count from one moment, so that several frozen nodes cost no more than one.
    let began = host.now();
    let mut since = began;
    for node in unwritten.iter() {
        let allowance = &quorum.nodes[node].allowance;
        let deadline = began + allowance.left(began);
        let is_written =
            until(host, deadline, Awaited::Reply, |waker| written.has(node, waker)).await;
        // A node that is about as quick as the majority is well, and keeps its allowance.
        let now = host.now();
        if !is_written {
            allowance.spend(now.since(began), now);
        } else if now.since(since) > took.max(USUAL_LAG) {
            allowance.spend(now.since(since), now);
        }
        since = now;
    }
}

/// Sends the release of a valid lock.
pub(super) fn post(
    quorum: &Quorum,
    claim: &Arc<Claim>,
    not_before: Option<Moment>,
    round: Option<&Arc<Round>>,
) {
    // Nothing renews what `min_hold` keeps, so this is its one chance to reach the nodes that missed the acquire.
    let keep =
        not_before.map(|moment| moment.since(quorum.host.now())).filter(|keep| !keep.is_zero());
    if let Some(keep) = keep {
        for node in quorum.those(|node| !node.backlog.is_long()).iter() {
            claim.reach(node, keep);
        }
    }
    let op = Op::Release { not_before, spreads: keep.is_some(), is_everywhere: true };
    let nodes = end(quorum, claim);
    quorum.ask(nodes, claim, op, heal::watch_release(quorum, claim, round).as_ref());
    quorum.freed.note(claim);
}

/// Releases whatever is left of a lock. It does not wait.
pub(super) fn discard(quorum: &Quorum, claim: &Arc<Claim>, not_before: Option<Moment>) {
    quorum.ask(
        end(quorum, claim),
        claim,
        Op::Release { not_before, spreads: false, is_everywhere: true },
        None,
    );
}

/// Ends the claim, and returns the nodes that may have its key or its place.
fn end(quorum: &Quorum, claim: &Claim) -> NodeSet {
    // Any node may have been given a copy of a long lock.
    if quorum.heals() && claim.longest_lease() > quorum.settings.quarantine {
        for node in quorum.those(|node| node.health.is_up() && !node.backlog.is_long()).iter() {
            claim.reach(node, claim.longest_lease());
        }
    }
    let reached = claim.end();
    debug_assert!((reached - quorum.everyone()).is_empty(), "it has reached only our nodes");
    if claim.place.is_some() { reached | quorum.up() } else { reached }
}
