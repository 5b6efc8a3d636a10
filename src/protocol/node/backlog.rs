//! The releases and jobs' records that a node has missed, kept to be sent later.

use std::sync::{Arc, Mutex};

use crate::moment::Moment;
use crate::protocol::vote::request::Request;
use crate::sync::lock;

/// A backlog of this length is long. It then takes no request that would only spread a `min_hold`
/// or a record. If failures have made it long, its node is sent no new claim either.
const LONG: usize = 4096;

/// A request that the node is owed, and when to give up on it. For a release, that is when the key
/// would expire anyway.
pub(crate) type Owed = (Arc<Request>, Moment);

/// One node's backlog. No release is dropped from it before its lease is over. It is bounded all
/// the same, because it keeps only claims that reached the node, and no claim reaches a node that
/// is down or keeps failing its releases.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<Vec<Owed>>);

impl Backlog {
    /// Keeps a request that has just failed for the first time.
    pub(crate) fn push(&self, node: usize, release: &Arc<Request>, now: Moment) {
        // On a node that the claim never reached, a release would only end a place in the queue,
        // which soon ends by itself.
        if release.claim.reached().contains(node) {
            self.put_back((Arc::clone(release), now + release.claim.longest_lease()));
        }
    }

    pub(crate) fn put_back(&self, owed: Owed) {
        debug_assert!(owed.0.is_owed(), "nothing that can take a lock is sent again later");
        lock(&self.0).push(owed);
    }

    pub(crate) fn is_long(&self) -> bool {
        lock(&self.0).len() >= LONG
    }

    /// Counts the releases whose leases are not over.
    pub(crate) fn releases(&self, now: Moment) -> usize {
        lock(&self.0).iter().filter(|(request, until)| request.is_release() && *until > now).count()
    }

    /// Forgets the releases whose leases are over.
    pub(crate) fn prune(&self, now: Moment) {
        lock(&self.0).retain(|(_, until)| *until > now);
    }

    pub(crate) fn take(&self) -> Vec<Owed> {
        std::mem::take(&mut *lock(&self.0))
    }
}
