//! One client process: the product's protocol, with a task where the runtime has a thread.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::elections::Observer;
use crate::executor::{Group, Life, NEVER, now, spawn, until, wake_all, wake_at};
use crate::format::call::Call;
use crate::format::fault::{Fault, NodeError};
use crate::format::reply::Reply;
use crate::host::Host;
use crate::network::Network;
use crate::protocol::call::caller::Guard;
use crate::protocol::error::Error;
use crate::protocol::lease::held::Lease;
use crate::protocol::lease::renewal::tick;
use crate::protocol::node::{lane, listener};
use crate::protocol::quorum::Quorum;
use crate::protocol::settings::Settings;
use crate::socket::Socket;

pub struct Process {
    pub number: u32,
    pub life: Rc<Life>,
    pub host: Arc<Host>,
    pub quorum: Rc<Quorum>,
    pub observer: Observer,
    network: Rc<Network>,
    lanes: Group,
}

impl Process {
    pub fn start(
        number: u32,
        network: &Rc<Network>,
        host: Host,
        settings: Settings,
    ) -> Rc<Process> {
        let (host, count) = (Arc::new(host), network.nodes.len());
        let nodes = (0..count).map(|node| (node.to_string().into(), 0)).collect();
        let quorum = Rc::new(Quorum::new(Arc::clone(&host) as _, settings, nodes));
        let process = Process {
            number,
            life: Rc::default(),
            host,
            quorum,
            observer: Observer::default(),
            network: Rc::clone(network),
            lanes: Group::default(),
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
        Rc::new(process)
    }

    fn socket(&self, node: usize) -> Socket {
        let (network, host, quorum) =
            (Rc::clone(&self.network), Arc::clone(&self.host), Rc::clone(&self.quorum));
        Socket { network, host, quorum, node, connection: None }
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

    /// Runs each call on every node, over connections of their own, and fails without a majority.
    pub async fn survey<T: 'static>(
        &self,
        calls: Vec<Call>,
        read: fn(Reply) -> Result<T, Fault>,
    ) -> Result<Vec<Result<T, NodeError>>, Error> {
        let (calls, answers, visits) =
            (Rc::new(calls), Rc::new(RefCell::new(Vec::new())), Group::default());
        for node in 0..self.quorum.nodes.len() {
            let (calls, answers, mut socket) =
                (Rc::clone(&calls), Rc::clone(&answers), self.socket(node));
            visits.spawn(Some(&self.life), async move {
                let visit = async {
                    socket.greet(Duration::MAX).await?;
                    let mut last = Err(Fault::protocol());
                    for call in calls.iter() {
                        let deadline = now() + socket.quorum.settings.node_timeout;
                        last = Ok(read(socket.run(call, deadline, Duration::MAX).await?)?);
                    }
                    last
                };
                let answer = visit
                    .await
                    .map_err(|fault| NodeError::new(socket.quorum.nodes[node].name.clone(), fault));
                answers.borrow_mut().push((node, answer));
            });
        }
        visits.join().await;
        let mut answers = answers.take();
        answers.sort_by_key(|(node, _)| *node);
        let answers: Vec<_> = answers.into_iter().map(|(_, answer)| answer).collect();
        self.quorum.require_majority("cannot ask", &answers).map(|()| answers)
    }

    /// Closes the client, and exits once its lanes have ended.
    pub async fn close(&self) {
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
