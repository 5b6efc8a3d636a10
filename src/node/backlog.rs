//! Releases that could not be delivered yet.

use std::sync::{Arc, Mutex};

use super::request::Request;
use crate::clock::Moment;
use crate::sync::lock;

/// A release, and when the key that it would delete expires anyway.
pub(super) type Owed = (Arc<Request>, Moment);

/// It stays small: only a claim that reached the node is kept here, and none reaches a node that is down.
#[derive(Default)]
pub(super) struct Backlog(Mutex<Vec<Owed>>);

impl Backlog {
    pub(super) fn push(&self, node: usize, release: &Arc<Request>, until: Option<Moment>) {
        // Elsewhere it would only end a place in the queue, which soon ends by itself.
        if !release.claim.reached().contains(node) {
            return;
        }
        let until = until.unwrap_or_else(|| Moment::now() + release.claim.longest_lease());
        lock(&self.0).push((Arc::clone(release), until));
    }

    /// Forgets the releases whose leases are over, and tells whether any are left.
    pub(super) fn prune(&self) -> bool {
        let mut owed = lock(&self.0);
        if !owed.is_empty() {
            let now = Moment::now();
            owed.retain(|(_, until)| *until > now);
        }
        !owed.is_empty()
    }

    pub(super) fn take(&self) -> Vec<Owed> {
        std::mem::take(&mut *lock(&self.0))
    }
}
