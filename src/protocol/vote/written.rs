//! Which lanes have written a release to their connections.

use std::sync::Mutex;
use std::task::Waker;

use super::set::NodeSet;
use crate::sync::lock;

/// The nodes whose lanes have written a claim's release or have given up on it, and who waits for one.
#[derive(Debug, Default)]
pub(crate) struct Written(Mutex<(NodeSet, Option<(usize, Waker)>)>);

impl Written {
    pub(crate) fn note(&self, node: usize) {
        let mut state = lock(&self.0);
        state.0.insert(node);
        let waiter = state.1.take_if(|(awaited, _)| *awaited == node);
        drop(state);
        if let Some((_, waker)) = waiter {
            waker.wake();
        }
    }

    pub(crate) fn nodes(&self) -> NodeSet {
        lock(&self.0).0
    }

    /// Whether this node's lane is done with the release. If not, it wakes `waker` when it is.
    pub(crate) fn has(&self, node: usize, waker: &Waker) -> bool {
        let mut state = lock(&self.0);
        let has_it = state.0.contains(node);
        state.1 = (!has_it).then(|| (node, waker.clone()));
        has_it
    }
}
