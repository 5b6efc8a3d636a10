//! One client process: the product's protocol, with a task where the runtime has a thread.

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::elections::Observer;
use crate::executor::{Group, Life, NEVER, now, spawn, until, wake_all, wake_at};
use crate::format::call::Call;
use crate::format::fault::{Fault, NodeError};
use crate::format::keys::Keys;
use crate::format::reply::Reply;
use crate::host::Host;
use crate::network::Network;
use crate::protocol::call::caller::Guard;
use crate::protocol::heal;
use crate::protocol::lease::held::Lease;
use crate::protocol::lease::renewal::tick;
use crate::protocol::look::catch_up;
use crate::protocol::node::{lane, listener};
use crate::protocol::quorum::Quorum;
use crate::protocol::settings::Settings;
use crate::protocol::survey::{Survey, SurveyConnection, SurveyTask};
use crate::protocol::time::join;
use crate::socket::Socket;

pub struct Process {
    pub number: u32,
    pub life: Rc<Life>,
    pub host: Arc<Host>,
    pub quorum: Rc<Quorum>,
    pub observer: Observer,
    network: Rc<Network>,
    /// The world's nodes that it has been given.
    list: Vec<usize>,
    lanes: Group,
    pub first_call: OnceCell<Duration>,
}

impl Process {
    pub fn start(
        number: u32,
        network: &Rc<Network>,
        list: &[usize],
        nodes: Vec<(Arc<str>, u8)>,
        host: Host,
        settings: Settings,
    ) -> Rc<Process> {
        let (host, count) = (Arc::new(host), list.len());
        let quorum = Rc::new(Quorum::new(Arc::clone(&host) as _, settings, nodes));
        let process = Process {
            number,
            life: Rc::default(),
            host,
            quorum,
            observer: Observer::default(),
            network: Rc::clone(network),
            list: list.to_vec(),
            lanes: Group::default(),
            first_call: OnceCell::new(),
        };
        for node in 0..count {
            let (quorum, socket) = (Rc::clone(&process.quorum), process.socket(node));
            process.lanes.spawn(Some(&process.life), async move {
                lane::serve(&quorum, node, socket).await
            });
            let (quorum, socket) = (Rc::clone(&process.quorum), process.socket(node));
            spawn(
                Some(&process.life),
                async move { listener::listen(&quorum, node, socket).await },
            );
        }
        if process.quorum.heals() {
            let quorum = Rc::clone(&process.quorum);
            process.lanes.spawn(Some(&process.life), async move { heal::serve(&quorum).await });
        }
        Rc::new(process)
    }

    fn socket(&self, node: usize) -> Socket {
        let (network, host, quorum) =
            (Rc::clone(&self.network), Arc::clone(&self.host), Rc::clone(&self.quorum));
        Socket { network, host, quorum, node, server: self.list[node], connection: None }
    }

    /// Gives the lease a timer.
    pub fn keep(&self, lease: Lease) -> Rc<Lease> {
        let lease = Rc::new(lease);
        let (timed, quorum, host) =
            (Rc::clone(&lease), Rc::clone(&self.quorum), Arc::clone(&self.host));
        spawn(Some(&self.life), async move {
            let has_ended =
                |waker: &_| tick(&timed, &quorum, waker).map(|at| wake_at(host.when(at))).is_none();
            until(NEVER, |waker| has_ended(waker).then_some(())).await;
        });
        lease
    }

    /// Closes the client, and exits once its lanes have ended.
    pub async fn close(&self) {
        let (quorum, lingering) = (Rc::clone(&self.quorum), Group::default());
        if quorum.heals() {
            lingering.spawn(Some(&self.life), async move { heal::linger(&quorum).await });
            lingering.join().await;
        }
        self.quorum.close();
        self.host.close();
        wake_all();
        self.lanes.join().await;
        self.kill();
    }

    pub fn kill(&self) {
        self.life.is_killed.set(true);
        wake_all();
    }
}

impl Survey for Process {
    async fn on_every_node<E: SurveyTask>(&self, task: &E) -> Vec<Result<E::Output, NodeError>> {
        catch_up(&self.quorum).await;
        let visit = async |node: usize| {
            let mut socket = self.socket(node);
            let answer = match socket.greet(Duration::MAX).await {
                Ok(_) => task.run(&mut socket, &self.quorum.nodes[node].keys).await,
                Err(fault) => Err(fault),
            };
            answer.map_err(|fault| NodeError::new(self.quorum.nodes[node].name.clone(), fault))
        };
        join((0..self.quorum.nodes.len()).map(visit)).await
    }
}

impl SurveyConnection for Socket {
    async fn run(&mut self, call: &Call) -> Result<Reply, Fault> {
        Socket::run(self, call, now() + self.quorum.settings.node_timeout, Duration::MAX).await
    }

    /// Every simulated client has the same prefix, so no other is in use.
    async fn in_use<'a>(
        &mut self,
        prefixes: impl Iterator<Item = &'a Keys>,
    ) -> Result<Vec<bool>, Fault> {
        Ok(prefixes.map(|_| false).collect())
    }
}

impl Guard for Rc<Lease> {
    fn lease(&self) -> &Lease {
        self
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {} on machine {}", self.number, self.host.machine)
    }
}
