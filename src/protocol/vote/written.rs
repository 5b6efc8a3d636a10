//! Which lanes have written a release to their connections.

use std::sync::Mutex;
use std::task::Waker;

use super::set::NodeSet;
use crate::sync::lock;

/// The nodes whose lanes have written a claim's release, or have given up on it.
#[derive(Debug, Default)]
pub(crate) struct Written(Mutex<WrittenState>);

#[derive(Debug, Default)]
struct WrittenState {
    nodes: NodeSet,
    /// The node that the release is waiting for, and how to wake it.
    awaited: Option<(usize, Waker)>,
}

impl Written {
    pub(crate) fn note(&self, node: usize) {
        let mut state = lock(&self.0);
        state.nodes.insert(node);
        let satisfied = state.awaited.take_if(|(awaited, _)| *awaited == node);
        drop(state);
        if let Some((_, waker)) = satisfied {
            waker.wake();
        }
    }

    pub(crate) fn nodes(&self) -> NodeSet {
        lock(&self.0).nodes
    }

    /// Whether this node's lane is done with the release. If not, it wakes `waker` when it is.
    pub(crate) fn has(&self, node: usize, waker: &Waker) -> bool {
        let mut state = lock(&self.0);
        let has_it = state.nodes.contains(node);
        state.awaited = if has_it { None } else { Some((node, waker.clone())) };
        has_it
    }
}
