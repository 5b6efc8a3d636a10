//! The protocol: acquire, extend and release, each as a vote of all nodes.

mod acquire;
mod extend;
mod fencing;
mod miss;
mod queue;
mod release;
mod round;
mod survey;
mod tally;
mod validity;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::acquire::{Bid, Grant, Limit, Turn};
pub(crate) use self::extend::{Extended, Extension};
use self::fencing::Proposer;
pub(crate) use self::miss::{Denied, Outlook};
pub(crate) use self::queue::Queued;
pub(crate) use self::release::Released;
use self::round::{Round, Votes};
use self::tally::Tally;
pub(crate) use self::validity::{Drift, check_span};
use crate::clock::Moment;
use crate::error::Error;
use crate::holder::Signature;
use crate::keys::Keys;
use crate::node::{
    self, Address, Claim, Fault, Node, NodeError, NodeErrorKind, NodeSet, Op, Request,
    RestartPolicy, Wakes,
};
use crate::observer::Events;

/// How long a call that is decided waits for the other nodes, so that it can name each one's trouble.
const STRAGGLERS: Duration = Duration::from_millis(100);

/// The nodes of one client.
pub(crate) struct Quorum {
    nodes: Vec<Node>,
    settings: Arc<node::Settings>,
    pub(crate) drift: Drift,
    quarantine: Duration,
    signature: Signature,
    proposer: Proposer,
    wakes: Arc<Wakes>,
}

impl Quorum {
    pub(crate) fn new(
        addresses: Vec<Address>,
        settings: node::Settings,
        drift: Drift,
        quarantine: Duration,
    ) -> Quorum {
        let (settings, wakes) = (Arc::new(settings), Arc::new(Wakes::new()));
        Quorum {
            nodes: Node::all(addresses, &settings, &wakes),
            wakes,
            settings,
            drift,
            quarantine,
            signature: Signature::of_this_process(),
            proposer: Proposer::default(),
        }
    }

    pub(crate) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.settings.keys
    }

    pub(crate) fn events(&self) -> &Events {
        &self.settings.events
    }

    /// The longest that a lane needs for an answer: to find its connection dead, make a new one and ask.
    pub(crate) fn patience(&self) -> Duration {
        self.settings.connect_timeout + 2 * self.settings.node_timeout
    }

    /// Connects to all nodes, and fails unless a majority answers.
    pub(crate) fn connect(&self) -> Result<(), Error> {
        let round = self.probe();
        round
            .wait(|tally| tally.reached().is_some(), Moment::now() + self.settings.connect_timeout);
        let votes = round.wait(Tally::is_complete, Moment::now() + STRAGGLERS);
        let duplicate =
            votes.faults.iter().find(|(_, fault)| fault.kind == NodeErrorKind::Duplicate);
        if let Some((node, fault)) = duplicate {
            return Err(Error::config(format!(
                "a node is listed twice: {} {fault}",
                self.nodes[*node].name()
            )));
        }
        match votes.tally.reached() {
            Some(true) => Ok(()),
            _ => Err(self.unavailable("cannot connect", &votes)),
        }
    }

    fn probe(&self) -> Arc<Round> {
        let round = self.round(Moment::NEVER, Duration::ZERO, 0);
        self.nodes.iter().for_each(|node| node.probe(round.clone()));
        round
    }

    fn up(&self) -> NodeSet {
        (0..self.nodes.len()).filter(|node| self.nodes[*node].is_up()).collect()
    }

    fn has_majority_up(&self) -> bool {
        self.is_majority(self.up().len())
    }

    pub(crate) fn is_majority(&self, count: usize) -> bool {
        count >= Tally::new(self.nodes.len(), false).majority()
    }

    fn everyone(&self) -> NodeSet {
        NodeSet::first(self.nodes.len())
    }

    /// An empty ballot box for a request that starts at `start` and is about `lease`.
    fn round(&self, start: Moment, lease: Duration, proposal: u64) -> Arc<Round> {
        let tally =
            Tally::new(self.nodes.len(), self.settings.restart_policy != RestartPolicy::Strict);
        Arc::new(Round::new(tally, start - self.quarantine.max(lease), proposal))
    }

    /// Sends `op` to `nodes` at once. It does not wait.
    fn ask(&self, nodes: NodeSet, claim: &Arc<Claim>, op: Op, round: Option<&Arc<Round>>) {
        if let Some(round) = round
            && nodes != self.everyone()
        {
            round.skip(self.everyone() - nodes);
        }
        let ballot = round.map(|round| Arc::clone(round) as _);
        let request = Arc::new(Request { claim: Arc::clone(claim), op, ballot });
        let insist = !self.has_majority_up();
        nodes.iter().for_each(|node| self.nodes[node].post(&request, insist));
    }

    fn node_errors(&self, faults: impl Iterator<Item = (usize, Fault)>) -> Vec<NodeError> {
        let mut faults: Vec<_> = faults.collect();
        faults.sort_by_key(|(node, _)| *node);
        faults
            .into_iter()
            .map(|(node, fault)| NodeError::new(self.nodes[node].name().clone(), fault))
            .collect()
    }

    /// The cause for each node that has failed or is still silent.
    fn causes(&self, votes: &Votes) -> Vec<NodeError> {
        let silent = votes
            .tally
            .pending()
            .iter()
            .map(|node| (node, self.nodes[node].fault().unwrap_or_else(Fault::timeout)));
        self.node_errors(votes.faults.iter().cloned().chain(silent))
    }

    fn unavailable(&self, what: &str, votes: &Votes) -> Error {
        self.no_majority(what, self.causes(votes))
    }

    fn no_majority(&self, what: &str, causes: Vec<NodeError>) -> Error {
        let size = self.nodes.len();
        let needed = Tally::new(size, false).majority();
        let what =
            format!("{what}: {} of {size} nodes cannot vote, and it takes {needed}", causes.len());
        let lasting = causes.iter().filter(|cause| cause.is_lasting()).count();
        Error::unavailable(what, causes, !self.is_majority(size.saturating_sub(lasting)))
    }
}
