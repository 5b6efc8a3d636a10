//! What a client runs on: its shared state, and the pool of scoped threads that borrow it.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Scope, ScopedJoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::connection::{Connection, LaneEnds, Subscription};
use super::host::Threads;
use super::journal;
use super::notifier::Notifier;
use super::observer::{Events, Observer};
use super::park::block_on;
use super::timer::{Held, Timer};
use crate::clock;
use crate::protocol::error::Error;
use crate::protocol::heal;
use crate::protocol::lease::held::Lease;
use crate::protocol::node::{lane, listener, role};
use crate::protocol::quorum::Quorum;
use crate::protocol::settings::Settings;
use crate::protocol::vote::request::Message;
use crate::sync::lock;
use crate::transport::connection::greeting::Options;
use crate::transport::pool::Dial;

/// How long closing waits for a logger that is behind.
const LONGEST_FLUSH: Duration = Duration::from_millis(250);

/// One node, and how to reach it.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) name: Arc<str>,
    pub(crate) min_replicas: u8,
    /// Whether the nodes are the votes of one cluster.
    pub(crate) is_vote: bool,
    pub(crate) dial: Arc<dyn Dial>,
}

/// The state that a client's handles and threads share.
pub(crate) struct Engine {
    pub(crate) quorum: Quorum,
    pub(crate) timer: Arc<Timer>,
    pub(crate) endpoints: Vec<Endpoint>,
    /// For each node.
    pub(super) options: Vec<Arc<Options>>,
    host: Arc<Threads>,
    /// Nothing is ever sent: the owner thread drops the sender when the client closes.
    pub(super) closed: Receiver<()>,
}

/// A running engine. Only users' handles hold it, so dropping the last of them ends the threads.
pub(crate) struct Running {
    pub(crate) engine: Arc<Engine>,
    owner: Mutex<Option<JoinHandle<()>>>,
    /// Disconnects when the threads have ended.
    report: Receiver<io::Result<()>>,
}

impl Engine {
    /// Has the timer look after a lease.
    pub(crate) fn keep(&self, lease: Lease) -> Arc<Held> {
        self.timer.keep(lease, &self.quorum)
    }

    fn connection(&self, node: usize) -> Connection<'_> {
        Connection::new(&self.endpoints[node].dial, &self.options[node], &self.closed)
    }

    /// The owner thread: it starts the workers, is the timer, and when that stops it stops them.
    fn own<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        inboxes: Vec<Receiver<Message>>,
        open: Sender<()>,
        report: impl FnOnce(io::Result<()>),
    ) {
        let (quorum, Threads { notifier, events, .. }) = (&self.quorum, &*self.host);
        journal::shield_this_thread();
        let mut workers = vec![spawn(scope, "quorumlock-lost", || notifier.run())];
        for (node, inbox) in inboxes.into_iter().enumerate() {
            workers.push(spawn(scope, "quorumlock-lane", move || {
                journal::shield_this_thread();
                let ends = LaneEnds::new(inbox, self.connection(node));
                block_on(lane::serve(quorum, node, ends));
            }));
            workers.push(spawn(scope, "quorumlock-wake", move || {
                journal::shield_this_thread();
                block_on(listener::listen(quorum, node, Subscription::new(self.connection(node))));
            }));
        }
        if quorum.heals() {
            workers.push(spawn(scope, "quorumlock-heal", move || {
                journal::shield_this_thread();
                block_on(heal::serve(quorum));
            }));
        }
        let observer =
            events.are_observed().then(|| spawn(scope, "quorumlock-tell", || events.run()));
        let workers = match observer.transpose().and(workers.into_iter().collect()) {
            Ok(workers) => {
                report(Ok(()));
                self.timer.run(quorum);
                block_on(heal::linger(quorum));
                workers
            }
            Err(error) => {
                report(Err(error));
                Vec::new()
            }
        };
        quorum.close();
        drop(open);
        notifier.stop();
        workers.into_iter().for_each(|worker| drop(worker.join()));
        events.stop();
    }
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, ()>> {
    thread::Builder::new().name(name.into()).spawn_scoped(scope, work)
}

impl Running {
    pub(crate) fn start(
        settings: Settings,
        endpoints: Vec<Endpoint>,
        observer: Option<Arc<dyn Observer>>,
    ) -> Result<Running, Error> {
        let (lanes, inboxes) = endpoints.iter().map(|_| bounded(lane::CAPACITY)).unzip();
        let (timer, events) = (Arc::new(Timer::new()), Events::new(observer));
        let host = Arc::new(Threads {
            lanes,
            notifier: Notifier::new(),
            events,
            timer: Arc::clone(&timer),
        });
        let options = |node| Options {
            keys: settings.keys.of_node(node),
            connect_timeout: settings.connect_timeout,
            node_timeout: settings.node_timeout,
            judge: role::judge,
            turn: 0,
        };
        let options = (0..endpoints.len()).map(options).map(Arc::new).collect();
        let nodes =
            endpoints.iter().map(|node| (Arc::clone(&node.name), node.min_replicas)).collect();
        let quorum = Quorum::new(Arc::clone(&host) as _, settings, nodes);
        let ((open, closed), (reporter, report)) = (bounded(0), bounded(1));
        let engine = Arc::new(Engine { quorum, timer, endpoints, options, host, closed });

        let borrowed = Arc::clone(&engine);
        let owner = thread::Builder::new().name("quorumlock-timer".into()).spawn(move || {
            thread::scope(|scope| {
                borrowed.own(scope, inboxes, open, |started| drop(reporter.send(started)))
            });
        });
        let started = owner.and_then(|owner| {
            report.recv().unwrap_or(Ok(()))?;
            Ok(Running { engine, owner: Mutex::new(Some(owner)), report })
        });
        started.map_err(Error::no_thread)
    }

    /// Stops the threads, and waits within a bound for them to deliver the last releases.
    pub(crate) fn close(&self) {
        self.engine.timer.stop();
        if Notifier::is_this_thread() {
            return;
        }
        let settings = &self.engine.quorum.settings;
        let deadline = clock::now() + settings.patience() + settings.node_timeout;
        match self.report.recv_timeout(clock::until(deadline)) {
            Err(RecvTimeoutError::Timeout) => {
                log::warn!(
                    "a thread of the client was still busy when it closed, so some releases may not have been delivered"
                )
            }
            _ => drop(lock(&self.owner).take().map(JoinHandle::join)),
        }
        journal::flush(deadline.min(clock::now() + LONGEST_FLUSH));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.close();
    }
}
