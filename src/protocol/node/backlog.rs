//! Releases, and lines for records of runs, that could not be delivered yet.

use std::sync::{Arc, Mutex};

use crate::moment::Moment;
use crate::protocol::vote::request::Request;
use crate::sync::lock;

/// A backlog this long takes nothing that would only spread a `min_hold` or a record. If
/// failures have made it so, its node is sent no new claim either.
const LONG: usize = 4096;

/// A release, and when the key that it would delete expires anyway.
pub(crate) type Owed = (Arc<Request>, Moment);

/// No release is dropped from it before its lease is over, and yet it is bounded: only a claim that
/// reached the node is kept here, and none reaches a node that is down or keeps failing its releases.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<Vec<Owed>>);

impl Backlog {
    /// Keeps a release that has just failed for the first time.
    pub(crate) fn push(&self, node: usize, release: &Arc<Request>, now: Moment) {
        // Elsewhere it would only end a place in the queue, which soon ends by itself.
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

    /// How many of its releases are for leases that are not over.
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
