//! What a repair did on each node.

use std::cell::RefCell;
use std::sync::Arc;

use crate::format::fault::{Fault, NodeError};
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::{Round, Votes};
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::Tally;

/// What [`Client::repair`](crate::Client::repair) did.
#[derive(Clone, Debug)]
#[must_use = "a node may not have been brought up to date"]
pub struct Repair {
    pub(crate) nodes: Vec<NodeRepair>,
}

/// What a repair copied to one node.
#[derive(Clone, Debug)]
pub struct NodeRepair {
    node: Arc<str>,
    pub(super) locks: usize,
    pub(super) counters: usize,
    pub(super) records: usize,
    pub(crate) error: Option<NodeError>,
}

impl Repair {
    /// Whether every node has been brought up to date, so that the next server may be restarted.
    pub fn is_complete(&self) -> bool {
        self.nodes.iter().all(|node| node.error.is_none())
    }

    /// Each node, in the order of configuration.
    pub fn nodes(&self) -> &[NodeRepair] {
        &self.nodes
    }
}

impl NodeRepair {
    /// The node, as `host:port`, `host:port/service` or the path of its socket.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// How many holders' keys it was given, or had lengthened.
    pub fn locks(&self) -> usize {
        self.locks
    }

    /// How many of its fencing counters were raised.
    pub fn counters(&self) -> usize {
        self.counters
    }

    /// How many jobs' records it was given.
    pub fn records(&self) -> usize {
        self.records
    }

    /// Why it may still lack something, if it may.
    pub fn error(&self) -> Option<&NodeError> {
        self.error.as_ref()
    }
}

/// A repair that is under way. It asks the nodes, and notes what each was given and how each has
/// failed.
pub(super) struct Repairer<'a> {
    pub(super) quorum: &'a Quorum,
    nodes: RefCell<Vec<NodeRepair>>,
}

impl<'a> Repairer<'a> {
    pub(super) fn new(quorum: &'a Quorum) -> Repairer<'a> {
        let nodes = quorum.nodes.iter().map(|node| NodeRepair {
            node: node.name.clone(),
            locks: 0,
            counters: 0,
            records: 0,
            error: None,
        });
        Repairer { quorum, nodes: RefCell::new(nodes.collect()) }
    }

    pub(super) async fn ask(&self, nodes: NodeSet, claim: &Arc<Claim>, op: Op) -> Votes {
        let round = self.quorum.round_without_quarantine();
        self.quorum.ask(nodes, claim, op, Some(&round));
        self.votes(&round).await
    }

    /// Waits for every vote. A node that gives none has not been brought up to date.
    pub(super) async fn votes(&self, round: &Round) -> Votes {
        let (host, patience) = (&*self.quorum.host, self.quorum.settings.longest_answer());
        let votes = round.wait(host, Tally::is_complete, host.now() + patience).await;
        self.note_failures(&votes);
        votes
    }

    pub(super) fn note_failures(&self, votes: &Votes) {
        for node in votes.tally.without_more_votes().failed.iter() {
            let fault = votes.faults.iter().rfind(|(other, _)| *other == node);
            self.note_fault(node, fault.map_or_else(Fault::timeout, |(_, fault)| fault.clone()));
        }
    }

    pub(super) fn note_fault(&self, node: usize, fault: Fault) {
        let node = &mut self.nodes.borrow_mut()[node];
        node.error.get_or_insert_with(|| NodeError::new(node.node.clone(), fault));
    }

    pub(super) fn count(&self, nodes: NodeSet, count: impl Fn(&mut NodeRepair)) {
        for node in nodes.iter() {
            count(&mut self.nodes.borrow_mut()[node]);
        }
    }

    pub(super) fn finish(self) -> Vec<NodeRepair> {
        self.nodes.into_inner()
    }
}
