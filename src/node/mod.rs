//! One server: its address, its pool, the lane that feeds it, and its health.

mod address;
mod backlog;
mod claim;
mod exam;
mod fault;
mod greeting;
mod health;
mod lane;
mod link;
mod listener;
mod pool;
mod request;
mod roster;
mod route;
mod set;
#[cfg(feature = "tls")]
mod tls;
mod urls;
mod visit;
mod wakes;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TrySendError, bounded};

pub(crate) use self::address::{Address, Secret};
use self::backlog::Backlog;
pub(crate) use self::claim::{Claim, Place};
pub use self::exam::NodeReport;
pub(crate) use self::exam::reports;
pub(crate) use self::fault::Fault;
pub use self::fault::{NodeError, NodeErrorKind};
use self::health::Health;
use self::lane::Lane;
pub(crate) use self::request::{Answer, Ballot, Occupant, Op, Refusal, Request, Vote};
pub use self::roster::RestartPolicy;
use self::roster::Roster;
pub(crate) use self::set::NodeSet;
#[cfg(feature = "tls")]
pub(crate) use self::tls::Tls;
pub(crate) use self::urls::{parse_all, split_list};
pub(crate) use self::visit::{Sighting, Visit};
pub(crate) use self::wakes::{Bell, Wakes};
use crate::cancel::CancelToken;
use crate::keys::Keys;
use crate::observer::Events;
use crate::sync::lock;

/// How many requests may wait for one node.
const LANE_CAPACITY: usize = 4096;

/// What all nodes of a client have in common.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) keys: Keys,
    pub(crate) connect_timeout: Duration,
    pub(crate) node_timeout: Duration,
    pub(crate) restart_policy: RestartPolicy,
    pub(crate) events: Arc<Events>,
}

enum Message {
    Request(Arc<Request>),
    /// Asks the lane to connect now, and to say how that went.
    Probe(Arc<dyn Ballot>),
    /// Asks the lane to look at its backlog, and at whether it should stop.
    Wake,
}

/// The side of a node that callers see. Posting and probing never block.
pub(crate) struct Node {
    index: usize,
    address: Address,
    names: Arc<[Arc<str>]>,
    settings: Arc<Settings>,
    roster: Arc<Mutex<Roster>>,
    wakes: Arc<Wakes>,
    health: Health,
    backlog: Backlog,
    lane: Sender<Message>,
    inbox: Mutex<Option<Receiver<Message>>>,
    stop: CancelToken,
}

impl Node {
    pub(crate) fn all(
        addresses: Vec<Address>,
        settings: &Arc<Settings>,
        wakes: &Arc<Wakes>,
    ) -> Vec<Node> {
        let roster = Arc::new(Mutex::new(Roster::new(settings.restart_policy, addresses.len())));
        let names: Arc<[_]> = addresses.iter().map(|address| address.name.clone()).collect();
        let node = |(index, address): (usize, Address)| {
            let (lane, inbox) = bounded(LANE_CAPACITY);
            Node {
                index,
                health: Health::new(address.name.clone(), Arc::clone(&settings.events)),
                address,
                names: Arc::clone(&names),
                settings: Arc::clone(settings),
                roster: Arc::clone(&roster),
                wakes: Arc::clone(wakes),
                backlog: Backlog::default(),
                lane,
                inbox: Mutex::new(Some(inbox)),
                stop: CancelToken::new(),
            }
        };
        addresses.into_iter().enumerate().map(node).collect()
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.address.name
    }

    pub(crate) fn is_up(&self) -> bool {
        self.health.is_up()
    }

    /// Why the node is down, if it is.
    pub(crate) fn fault(&self) -> Option<Fault> {
        self.health.fault()
    }

    /// Queues a request. A node that is down fails it at once, unless the caller insists on a probe.
    pub(crate) fn post(&self, request: &Arc<Request>, insist: bool) {
        let posted = match self.fault() {
            Some(fault) if !insist => Err(fault),
            _ => self.send(Message::Request(Arc::clone(request))),
        };
        if let Err(fault) = posted {
            if request.is_release() {
                self.backlog.push(self.index, request, None);
                // A lane that is down comes to its backlog with the next probe.
                if self.is_up() {
                    let _ = self.send(Message::Wake);
                }
            }
            request.answer(self.index, fault.into());
        }
    }

    /// Votes yes if the node is up, or can be connected to now.
    pub(crate) fn probe(&self, ballot: Arc<dyn Ballot>) {
        if self.is_up() {
            ballot.cast(self.index, Vote { answer: Answer::Kept, restarted: None });
        } else if let Err(fault) = self.send(Message::Probe(Arc::clone(&ballot))) {
            ballot.cast(self.index, fault.into());
        }
    }

    fn send(&self, message: Message) -> Result<(), Fault> {
        self.lane.try_send(message).map_err(|error| match error {
            TrySendError::Full(_) => {
                Fault::new(NodeErrorKind::Overloaded, "too many requests are waiting for it")
            }
            TrySendError::Disconnected(_) => Fault::closed(),
        })
    }

    /// Works the lane on this thread, until [`stop`](Node::stop) and a last delivery of releases.
    pub(crate) fn serve(&self) {
        let inbox = lock(&self.inbox).take();
        if let Some(inbox) = inbox {
            Lane::new(self, inbox).run();
        }
    }

    pub(crate) fn stop(&self) {
        self.stop.cancel();
        let _ = self.send(Message::Wake);
        self.wakes.rouse();
    }
}
