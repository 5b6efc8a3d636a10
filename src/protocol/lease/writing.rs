//! Waiting until every lane has written a release, so that a process may exit right after it.

use std::time::Duration;

use crate::protocol::quorum::Quorum;
use crate::protocol::time::until;
use crate::protocol::vote::claim::Claim;

/// A lane that is at most this far behind the majority never counts as slow, however quick the
/// majority was.
const USUAL_LAG: Duration = Duration::from_micros(250);

/// Waits until the release has been written to each connected node that may have the key, but only
/// within that node's allowance. A majority `took` this long to answer it.
pub(super) async fn wait_until_written(quorum: &Quorum, claim: &Claim, took: Duration) {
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
        let is_written = until(host, deadline, |waker| written.has(node, waker)).await;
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
