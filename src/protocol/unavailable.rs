//! Telling the user which nodes could not vote, and why.

use std::time::Duration;

use super::error::Error;
use super::node::trust::data::whole_seconds;
use super::quorum::{Node, Quorum};
use super::vote::round::Votes;
use crate::format::fault::{Fault, NodeError};

impl Quorum {
    /// Gives each fault its node's name, and puts them in the order of configuration.
    pub(super) fn node_errors(
        &self,
        faults: impl Iterator<Item = (usize, Fault)>,
    ) -> Vec<NodeError> {
        let mut faults: Vec<_> = faults.collect();
        faults.sort_by_key(|(node, _)| *node);
        let error =
            |(node, fault): (usize, Fault)| NodeError::new(self.nodes[node].name.clone(), fault);
        faults.into_iter().map(error).collect()
    }

    /// Returns the cause for each node that has failed, is in quarantine or is still silent.
    pub(super) fn causes(&self, votes: &Votes) -> Vec<NodeError> {
        let cause =
            |node: usize| (node, self.nodes[node].health.fault().unwrap_or_else(Fault::timeout));
        self.node_errors(
            votes.faults.iter().cloned().chain(votes.tally.pending().iter().map(cause)),
        )
    }

    /// Makes the error for a request that lacks a majority. `what` says what could not be done.
    pub(super) fn unavailable(&self, what: &str, causes: Vec<NodeError>) -> Error {
        let (size, needed) = (self.nodes.len(), self.majority());
        if let Some(left) = self.quarantine_left(&causes) {
            let what = format!(
                "{what}: locking resumes in {} s, or at once after `qlock init`, which is for servers \
                 that are new and have never had a lock",
                whole_seconds(left)
            );
            return Error::quarantined(what, causes, left);
        }
        let what = match size {
            1 => format!("{what}: its only node cannot be used"),
            _ => format!(
                "{what}: {} of {size} nodes cannot vote, and it takes {needed}",
                causes.len()
            ),
        };
        let lasting = causes.iter().filter(|cause| cause.is_lasting()).count();
        Error::unavailable(what, causes, !self.is_majority(size.saturating_sub(lasting)))
    }

    /// Says how long it is until enough nodes are out of quarantine, if nothing else keeps them
    /// from a majority.
    fn quarantine_left(&self, causes: &[NodeError]) -> Option<Duration> {
        let has_failed = |node: &str| {
            causes.iter().any(|cause| cause.node() == node && cause.quarantine_left().is_none())
        };
        let wait = |node: &Node| {
            let cause = causes.iter().find(|cause| cause.node() == &*node.name);
            (!has_failed(&node.name)).then(|| cause.and_then(NodeError::quarantine_left))
        };
        // A node that has failed is left out, and one that can vote now gives `None`, which sorts
        // first. The answer is the wait of the node that completes a majority.
        let mut waits: Vec<_> = self.nodes.iter().filter_map(wait).collect();
        waits.sort_unstable();
        *waits.get(self.majority() - 1)?
    }

    /// Fails unless a majority of `answers`, which has one for each node, is `Ok`.
    pub(crate) fn require_majority<T>(
        &self,
        what: &str,
        answers: &[Result<T, NodeError>],
    ) -> Result<(), Error> {
        let causes: Vec<_> =
            answers.iter().filter_map(|answer| answer.as_ref().err().cloned()).collect();
        match self.is_majority(answers.len() - causes.len()) {
            true => Ok(()),
            false => Err(self.unavailable(what, causes)),
        }
    }
}
