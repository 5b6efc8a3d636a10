//! The nodes of one client, and how to ask them all. [`Quorum::ask`] is the heart of it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::call::first_use::FirstUse;
use super::call::permits::recent::RecentSlots;
use super::call::waiting::subscriptions::Subscriptions;
use super::host::Host;
use super::lease::turns::Turns;
use super::node::allowance::Allowance;
use super::node::backlog::Backlog;
use super::node::clock::{self, NodeClock};
use super::node::health::Health;
use super::node::trust::data::QuarantineRule;
use super::node::trust::known::Trust;
use super::settings::{RestartPolicy, Settings};
use super::vote::claim::Claim;
use super::vote::fencing::Proposer;
use super::vote::request::{Message, Op, Request};
use super::vote::round::Round;
use super::vote::set::NodeSet;
use super::vote::tally::Tally;
use crate::format::keys::Keys;
use crate::moment::Moment;
use crate::sync::lock;

/// Once the outcome of a round is certain, a call that wants to hear from the slower nodes too
/// waits this long for them. That lets its error say what is wrong with each node.
pub(crate) const STRAGGLERS: Duration = Duration::from_millis(100);

/// All that the callers, the lanes and the timer of one client share.
pub(crate) struct Quorum {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) settings: Settings,
    pub(crate) nodes: Vec<Node>,
    pub(super) proposer: Proposer,
    pub(super) turns: Arc<Turns>,
    is_closed: AtomicBool,

    // The rest belongs to the layers over the plain lock.
    pub(crate) first_use: FirstUse,
    pub(super) subscriptions: Subscriptions,
    pub(super) recent_slots: RecentSlots,
    pub(super) trust: Mutex<Trust>,
    /// When the client last probed the nodes for the sake of its guards. One probe serves them all.
    pub(super) last_probe: Mutex<Option<Moment>>,
    /// The latest release of a long lock that left no tombstone. Closing waits for it.
    pub(super) last_long_release: Mutex<Option<Arc<Round>>>,
}

/// What callers and a node's lane both know of the node.
pub(crate) struct Node {
    pub(crate) name: Arc<str>,
    /// These differ from the keys in the settings only on a cluster, where each node has a hash
    /// tag.
    pub(crate) keys: Keys,
    /// How many of its replicas must confirm a grant.
    pub(super) min_replicas: u8,
    pub(super) health: Health,
    /// Whether its connection has ever answered within a millisecond.
    pub(super) is_near: AtomicBool,
    pub(super) backlog: Backlog,
    pub(super) allowance: Allowance,
    pub(super) clock: NodeClock,
}

impl Quorum {
    /// Makes a quorum of `nodes`. Each comes with its name, and with how many of its replicas must
    /// confirm a grant.
    pub(crate) fn new(
        host: Arc<dyn Host>,
        settings: Settings,
        nodes: Vec<(Arc<str>, u8)>,
    ) -> Quorum {
        let node = |(index, (name, min_replicas)): (usize, (Arc<str>, u8))| Node {
            keys: settings.keys.of_node(index),
            is_near: AtomicBool::new(false),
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
            subscriptions: Subscriptions::new(host.new_id()),
            proposer: Proposer::default(),
            recent_slots: RecentSlots::default(),
            turns: Turns::new(settings.renewals_at_once),
            last_probe: Mutex::default(),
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
        for node in self.everyone().iter() {
            let _ = self.host.post(node, Message::Wake);
        }
        self.subscriptions.wake_listeners();
        lock(&self.trust).wake_all();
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

    /// Returns the nodes that pass `test`.
    pub(super) fn those(&self, test: impl Fn(&Node) -> bool) -> NodeSet {
        (0..self.nodes.len()).filter(|node| test(&self.nodes[*node])).collect()
    }

    pub(super) fn up(&self) -> NodeSet {
        self.those(|node| node.health.is_up())
    }

    pub(super) fn majority(&self) -> usize {
        self.empty_tally().majority()
    }

    pub(super) fn is_majority(&self, count: usize) -> bool {
        count >= self.majority()
    }

    fn empty_tally(&self) -> Tally {
        Tally::new(self.nodes.len())
    }

    /// The time since 1970 that the clocks of a majority have reached.
    pub(crate) fn nodes_time(&self, now: Moment) -> Duration {
        clock::median(self.nodes.iter().map(|node| &node.clock), self.majority(), now)
    }

    /// Makes a round for a request that begins at `start` and asks for `lease`. A node that is in
    /// quarantine does not count in it.
    pub(super) fn round(&self, start: Moment, lease: Duration) -> Arc<Round> {
        Round::new(self.empty_tally(), QuarantineRule::new(start, self.settings.quarantine, lease))
    }

    /// Makes such a round for a request about a lock that is known to be valid.
    pub(super) fn round_for_valid_lock(&self, start: Moment, lease: Duration) -> Arc<Round> {
        let mut tally = self.empty_tally();
        tally.is_for_valid_lock = true;
        Round::new(tally, QuarantineRule::new(start, self.settings.quarantine, lease))
    }

    /// Makes a round in which a node counts as quarantined if it has lost its data after `moment`.
    pub(super) fn round_since(&self, moment: Moment) -> Arc<Round> {
        Round::new(self.empty_tally(), QuarantineRule::since(moment))
    }

    /// Makes a round in which every node counts, for a request that wins no lock.
    pub(super) fn round_without_quarantine(&self) -> Arc<Round> {
        self.round_since(Moment::NEVER)
    }

    /// Posts `op` to the lanes of `nodes`, and does not wait. Their votes go to `round`.
    ///
    /// A node that is down fails at once, so that it costs no time. But if too few are up for a
    /// majority, its lane gets the request all the same, and tries to connect.
    pub(super) fn ask(
        &self,
        nodes: NodeSet,
        claim: &Arc<Claim>,
        op: Op,
        round: Option<&Arc<Round>>,
    ) {
        if let Some(round) = round
            && nodes != self.everyone()
        {
            round.skip(self.everyone() - nodes);
        }
        let request = Arc::new(Request { claim: Arc::clone(claim), op, round: round.cloned() });
        let needs_every_node = !self.is_majority(self.up().len());
        for index in nodes.iter() {
            let node = &self.nodes[index];
            let posted = match node.health.fault() {
                Some(fault) if !needs_every_node => Err(fault),
                _ => self.host.post(index, Message::Request(Arc::clone(&request))),
            };
            let Err(fault) = posted else { continue };
            if request.is_owed() {
                node.backlog.push(index, &request, self.host.now());
                // A lane that is down needs no waking, because it sends its backlog when it
                // reconnects.
                if node.health.is_up() {
                    let _ = self.host.post(index, Message::Wake);
                }
            }
            request.fail(index, fault);
        }
    }
}
