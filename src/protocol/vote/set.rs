//! Sets of nodes.

use std::ops::{BitAnd, BitOr, Sub};
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use crate::format::invalid::MOST_NODES;

/// A set of nodes, by their positions in the configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodeSet(pub(crate) u16);

impl NodeSet {
    /// Every node that there can be.
    pub(crate) const ANY: NodeSet = NodeSet((1 << MOST_NODES) - 1);

    /// The nodes from 0 to `count - 1`.
    pub(crate) fn first(count: usize) -> NodeSet {
        NodeSet((1 << count) - 1)
    }

    pub(crate) fn only(node: usize) -> NodeSet {
        NodeSet(1 << node)
    }

    pub(crate) fn insert(&mut self, node: usize) {
        self.0 |= 1 << node;
    }

    pub(crate) fn contains(self, node: usize) -> bool {
        self.0 & (1 << node) != 0
    }

    pub(crate) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = usize> {
        (0..MOST_NODES).filter(move |node| self.contains(*node))
    }
}

/// A [`NodeSet`] that threads share.
#[derive(Debug, Default)]
pub(crate) struct SharedSet(AtomicU16);

impl SharedSet {
    pub(crate) fn get(&self) -> NodeSet {
        NodeSet(self.0.load(SeqCst))
    }

    pub(crate) fn insert(&self, node: usize) {
        self.0.fetch_or(NodeSet::only(node).0, SeqCst);
    }

    pub(crate) fn remove(&self, node: usize) {
        self.0.fetch_and(!NodeSet::only(node).0, SeqCst);
    }
}

impl FromIterator<usize> for NodeSet {
    fn from_iter<I: IntoIterator<Item = usize>>(nodes: I) -> NodeSet {
        NodeSet(nodes.into_iter().fold(0, |bits, node| bits | 1 << node))
    }
}

impl BitOr for NodeSet {
    type Output = NodeSet;

    fn bitor(self, other: NodeSet) -> NodeSet {
        NodeSet(self.0 | other.0)
    }
}

impl BitAnd for NodeSet {
    type Output = NodeSet;

    fn bitand(self, other: NodeSet) -> NodeSet {
        NodeSet(self.0 & other.0)
    }
}

impl Sub for NodeSet {
    type Output = NodeSet;

    fn sub(self, other: NodeSet) -> NodeSet {
        NodeSet(self.0 & !other.0)
    }
}
