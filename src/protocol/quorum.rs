//! The nodes of one client, and how to ask them all.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::call::first_use::FirstUse;
use super::error::Error;
use super::freed::Freed;
use super::host::Host;
use super::lease::turns::Turns;
use super::node::allowance::Allowance;
use super::node::backlog::Backlog;
use super::node::clock::{self, NodeClock};
use super::node::health::Health;
use super::node::memory::{Horizon, RestartPolicy, whole_seconds};
use super::node::trust::Trust;
use super::node::wakes::Wakes;
use super::settings::Settings;
use super::vote::claim::Claim;
use super::vote::fencing::Proposer;
use super::vote::request::{Message, Op, Request};
use super::vote::round::{Round, Votes};
use super::vote::set::NodeSet;
use super::vote::tally::Tally;
use crate::format::fault::{Fault, NodeError, NodeErrorKind};
use crate::format::keys::Keys;
use crate::format::reply::Answer;
use crate::moment::Moment;
use crate::sync::lock;

/// How long a call that is decided waits for the other nodes, so that it can name each one's trouble.
pub(crate) const STRAGGLERS: Duration = Duration::from_millis(100);

pub(crate) struct Quorum {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) settings: Settings,
    pub(crate) nodes: Vec<Node>,
    pub(super) trust: Mutex<Trust>,
    pub(super) wakes: Wakes,
    pub(super) proposer: Proposer,
    pub(super) freed: Freed,
    pub(super) turns: Arc<Turns>,
    /// When the client last looked at the nodes for its guards. One look serves them all.
    pub(super) last_look: Mutex<Option<Moment>>,
    pub(crate) first_use: FirstUse,
    /// The latest release of a long lock that left no tombstone.
    pub(super) last_long_release: Mutex<Option<Arc<Round>>>,
    is_closed: AtomicBool,
}

/// What callers and a node's lane both know of the node.
pub(crate) struct Node {
    pub(crate) name: Arc<str>,
    /// They differ from those of the settings only by a hash tag, on a cluster.
    pub(crate) keys: Keys,
    pub(super) min_replicas: u8,
    pub(super) health: Health,
    pub(super) backlog: Backlog,
    pub(super) allowance: Allowance,
    pub(super) clock: NodeClock,
}

impl Quorum {
    /// `nodes` has each one's name, and how many of its replicas must confirm a grant.
    pub(crate) fn new(
        host: Arc<dyn Host>,
        settings: Settings,
        nodes: Vec<(Arc<str>, u8)>,
    ) -> Quorum {
        let node = |(index, (name, min_replicas)): (usize, (Arc<str>, u8))| Node {
            keys: settings.keys.of_node(index),
            health: Health::new(Arc::clone(&name)),
            name,
            min_replicas,
            backlog: Backlog::default(),
            allowance: Allowance::default(),
            clock: NodeClock::new(settings.drift),
        };
        Quorum {
            trust: Mutex::new(Trust::new(&settings, nodes.len())),
            nodes: nodes.into_iter().enumerate().map(node).collect(),
            wakes: Wakes::new(host.new_id()),
            proposer: Proposer::default(),
            freed: Freed::default(),
            turns: Turns::new(settings.renewals_at_once),
            last_look: Mutex::default(),
            first_use: FirstUse::default(),
            last_long_release: Mutex::new(None),
            is_closed: AtomicBool::new(false),
            host,
            settings,
        }
    }

    /// Has the lanes deliver the releases that are left, and end. The listeners end too.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.everyone().iter().for_each(|node| drop(self.host.post(node, Message::Wake)));
        self.wakes.rouse_listeners();
        lock(&self.trust).wake_watchers();
    }

    /// Whether a node that loses its data is filled from the others.
    pub(crate) fn heals(&self) -> bool {
        self.nodes.len() > 1 && self.settings.restart_policy != RestartPolicy::Off
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub(super) fn everyone(&self) -> NodeSet {
        NodeSet::first(self.nodes.len())
    }

    pub(super) fn those(&self, test: impl Fn(&Node) -> bool) -> NodeSet {
        (0..self.nodes.len()).filter(|node| test(&self.nodes[*node])).collect()
    }

    pub(super) fn up(&self) -> NodeSet {
        self.those(|node| node.health.is_up())
    }

    /// The nodes that are up, and whose clocks were read lately.
    pub(super) fn ready(&self, now: Moment) -> NodeSet {
        self.those(|node| node.health.is_up() && node.clock.is_known(now))
    }

    pub(super) fn is_majority(&self, count: usize) -> bool {
        count >= self.tally().majority()
    }

    fn tally(&self) -> Tally {
        Tally::new(self.nodes.len())
    }

    /// The time since 1970 that the clocks of a majority have reached.
    pub(crate) fn nodes_time(&self, now: Moment) -> Duration {
        clock::median(self.nodes.iter().map(|node| &node.clock), self.tally().majority(), now)
    }

    /// An empty round for a request that starts at `start` and is about `lease`.
    pub(super) fn round(&self, start: Moment, lease: Duration) -> Arc<Round> {
        let horizon = Horizon::of_quarantine(start, self.settings.quarantine, lease);
        Arc::new(Round::new(self.tally(), horizon))
    }

    /// The same for a request about a lock that is known to be valid.
    pub(super) fn round_for_valid_lock(&self, start: Moment, lease: Duration) -> Arc<Round> {
        let mut tally = self.tally();
        tally.is_for_valid_lock = true;
        Arc::new(Round::new(tally, Horizon::of_quarantine(start, self.settings.quarantine, lease)))
    }

    /// An empty round, in which a node is suspect if it lost its data after `moment`.
    pub(super) fn round_since(&self, moment: Moment) -> Arc<Round> {
        Arc::new(Round::new(self.tally(), Horizon::at(moment)))
    }

    /// Sends `op` to `nodes` at once. A node that is down fails at once, unless a majority needs it.
    pub(super) fn ask(
        &self,
        nodes: NodeSet,
        claim: &Arc<Claim>,
        op: Op,
        round: Option<&Arc<Round>>,
    ) {
        if let Some(round) = round.filter(|_| nodes != self.everyone()) {
            round.skip(self.everyone() - nodes);
        }
        let request = Arc::new(Request { claim: Arc::clone(claim), op, round: round.cloned() });
        let insists = !self.is_majority(self.up().len());
        for index in nodes.iter() {
            let node = &self.nodes[index];
            let posted = match node.health.fault() {
                Some(fault) if !insists => Err(fault),
                _ => self.host.post(index, Message::Request(Arc::clone(&request))),
            };
            let Err(fault) = posted else { continue };
            if request.is_owed() {
                node.backlog.push(index, &request, self.host.now());
                // A lane that is down comes to its backlog with the next probe.
                if node.health.is_up() {
                    let _ = self.host.post(index, Message::Wake);
                }
            }
            request.fail(index, fault);
        }
    }

    /// A round in which each node votes yes once it is [ready](Quorum::ready).
    ///
    /// Only its lane can say so, because a node that has just lost its connection is still up.
    pub(super) fn probe(&self) -> Arc<Round> {
        self.probe_of(self.everyone())
    }

    pub(super) fn probe_of(&self, nodes: NodeSet) -> Arc<Round> {
        let round = self.round_since(Moment::NEVER);
        self.tell(nodes, &round, Message::Probe);
        round
    }

    /// Hands the lanes of `nodes` a message that is no request, to which they answer in `round`.
    pub(super) fn tell(
        &self,
        nodes: NodeSet,
        round: &Arc<Round>,
        message: fn(Arc<Round>) -> Message,
    ) {
        round.skip(self.everyone() - nodes);
        for node in nodes.iter() {
            if let Err(fault) = self.host.post(node, message(Arc::clone(round))) {
                round.cast(node, Answer::Failed(fault), None);
            }
        }
    }

    /// Connects to all nodes, and fails unless a majority answers.
    pub(crate) async fn connect(&self) -> Result<(), Error> {
        let (host, round) = (&*self.host, self.probe());
        self.first_use.begin(host.now());
        let deadline = host.now() + self.settings.connect_timeout;
        round.wait(host, |tally| tally.reached().is_some(), deadline).await;
        let votes = round.wait(host, Tally::is_complete, host.now() + STRAGGLERS).await;
        self.refuse_wrong_list(&self.causes(&votes))?;
        match votes.tally.reached() {
            Some(true) => Ok(()),
            _ => Err(self.unavailable("cannot connect", self.causes(&votes))),
        }
    }

    /// Fails if a node says that the list of nodes is wrong. No majority outweighs that.
    pub(super) fn refuse_wrong_list(&self, causes: &[NodeError]) -> Result<(), Error> {
        let objects =
            |cause: &&NodeError| cause.kind() == NodeErrorKind::OtherList && cause.is_lasting();
        if let Some(objection) =
            causes.iter().find(objects).filter(|_| self.settings.keys.votes().is_some())
        {
            return Err(Error::config(objection.to_string()));
        }
        let twin = causes.iter().find(|cause| cause.kind() == NodeErrorKind::Duplicate);
        twin.map_or(Ok(()), |twin| {
            Err(Error::config(format!("a node is listed twice: {} {}", twin.node(), twin.cause())))
        })
    }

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

    /// The cause for each node that has failed or is still silent.
    pub(super) fn causes(&self, votes: &Votes) -> Vec<NodeError> {
        let cause =
            |node: usize| (node, self.nodes[node].health.fault().unwrap_or_else(Fault::timeout));
        self.node_errors(
            votes.faults.iter().cloned().chain(votes.tally.pending().iter().map(cause)),
        )
    }

    pub(super) fn unavailable(&self, what: &str, causes: Vec<NodeError>) -> Error {
        let (size, needed) = (self.nodes.len(), self.tally().majority());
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

    /// When enough nodes will be out of quarantine, if nothing else keeps them from a majority.
    fn quarantine_left(&self, causes: &[NodeError]) -> Option<Duration> {
        let has_failed = |node: &str| {
            causes.iter().any(|cause| cause.node() == node && cause.quarantine_left().is_none())
        };
        let wait = |node: &Node| {
            let cause = causes.iter().find(|cause| cause.node() == &*node.name);
            (!has_failed(&node.name)).then(|| cause.and_then(NodeError::quarantine_left))
        };
        let mut waits: Vec<_> = self.nodes.iter().filter_map(wait).collect();
        waits.sort_unstable();
        *waits.get(self.tally().majority() - 1)?
    }

    /// Fails unless a majority of `answers`, which has one for each node, is good.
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
