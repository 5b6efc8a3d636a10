//! A client's shared state, and the threads that work on it.
//!
//! | thread | how many | what it does |
//! |---|---|---|
//! | `quorumlock-timer` | one | It renews leases, heals nodes, and owns the scope of the next four. |
//! | `quorumlock-lane` | one for each node | It sends the node's requests and reads the replies. |
//! | `quorumlock-lost` | one | It runs `on_lost` callbacks. |
//! | `quorumlock-wake` | one for each node, from the first wait on | It listens for wake-ups. |
//! | `quorumlock-tell` | one, if there is an observer | It calls the observer. |
//! | `quorumlock-pool` | one | It is r2d2's thread pool, and starts the attempts to connect. |
//!
//! Other threads last only as long as one attempt to connect, one survey or one burst of logging.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread::{self, JoinHandle, Scope, ScopedJoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::blocking::block_on;
use super::host::SystemHost;
use super::lane::SystemLaneIo;
use super::observer::{Observer, ObserverQueue};
use super::timer::{Held, Timer};
use super::user_code::CallQueue;
use super::{listener, logging};
use crate::clock;
use crate::protocol::error::Error;
use crate::protocol::heal;
use crate::protocol::lease::held::Lease;
use crate::protocol::node::{lane, role};
use crate::protocol::quorum::Quorum;
use crate::protocol::settings::Settings;
use crate::protocol::time::join;
use crate::protocol::vote::request::Message;
use crate::sync::lock;
use crate::transport::connection::greeting::ConnectOptions;
use crate::transport::pool::{Connection, Dial, Pool, start_thread_pool};

/// Closing waits only this long for the logger, which may be stuck.
const LONGEST_FLUSH: Duration = Duration::from_millis(250);

thread_local! {
    /// If this thread calls the user's callbacks or observer, this is the engine that it does so
    /// for. That code may close any client, and `close` must then not wait for a thread like this
    /// one, because it could be waiting for itself.
    static CALLS_USER_FOR: Cell<*const Engine> = const { Cell::new(std::ptr::null()) };
}

/// Describes one node, and how to reach it.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) name: Arc<str>,
    pub(crate) min_replicas: u8,
    /// This is true if the node comes from a cluster's URL with `?votes=`.
    pub(crate) is_vote: bool,
    pub(crate) dial: Arc<dyn Dial>,
}

/// The state that a client's handles and threads share.
pub(crate) struct Engine {
    pub(crate) quorum: Quorum,
    pub(crate) timer: Arc<Timer>,
    pub(crate) endpoints: Vec<Endpoint>,
    /// Each node has one pool, at the same position as its endpoint.
    pub(super) pools: Vec<Arc<Pool>>,
    host: Arc<SystemHost>,
    /// This becomes ready when the client closes, which ends the waits for connections. Nothing is
    /// ever sent on it, and the timer's thread drops the sender.
    pub(super) closed: Receiver<()>,
}

/// A running engine. Only users' handles hold it, so dropping the last of them ends the threads.
pub(crate) struct Running {
    pub(crate) engine: Arc<Engine>,
    owner: Mutex<Option<JoinHandle<()>>>,
    /// The timer's thread sends one message here, which says whether the other threads have
    /// started. The channel disconnects when they have all ended, and unlike a join, waiting for
    /// that can time out.
    report: Receiver<io::Result<()>>,
    /// This disconnects sooner, when the lanes have ended.
    lanes_ended: Receiver<()>,
}

impl Engine {
    /// Gives a lease to the timer, which renews it from now on.
    pub(crate) fn keep(&self, lease: Lease) -> Arc<Held> {
        self.timer.keep(lease, &self.quorum)
    }

    /// Runs on the timer's thread. It starts the other threads and tells `report` whether that
    /// worked. It then works until the client closes, and waits for them to end.
    fn run<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        inboxes: Vec<Receiver<Message>>,
        lanes_running: Sender<()>,
        open: Sender<()>,
        report: impl FnOnce(io::Result<()>),
    ) {
        logging::defer_on_this_thread();
        let workers = Workers { scope, threads: RefCell::default() };
        let stop_workers = || {
            self.quorum.close();
            drop(open);
        };
        match self.start_workers(&workers, inboxes, lanes_running) {
            Ok(()) => {
                report(Ok(()));
                self.run_tasks(&workers, stop_workers);
            }
            Err(error) => {
                report(Err(error));
                stop_workers();
            }
        }
        self.host.callbacks.close();
        workers.join();
        // The workers open connections and report events until they end, so these close last.
        self.pools.iter().for_each(|pool| pool.close());
        if let Some(observer) = &self.host.observer {
            observer.calls.close();
        }
    }

    /// Starts the threads that a client has from the beginning. Each lane keeps a clone of
    /// `lanes_running` until it ends, so that channel disconnects when the last lane has ended.
    fn start_workers<'scope>(
        &'scope self,
        workers: &Workers<'scope, '_>,
        inboxes: Vec<Receiver<Message>>,
        lanes_running: Sender<()>,
    ) -> io::Result<()> {
        // This thread starts now and not at the first loss, when the system might refuse it.
        workers.start("quorumlock-lost", || self.call_user(&self.host.callbacks))?;
        for (node, inbox) in inboxes.into_iter().enumerate() {
            let running = lanes_running.clone();
            workers.start("quorumlock-lane", move || {
                logging::defer_on_this_thread();
                let lane_io =
                    SystemLaneIo::new(inbox, Connection::new(&self.pools[node]), &self.closed);
                block_on(lane::serve(&self.quorum, node, lane_io));
                drop(running);
            })?;
        }
        if let Some(observer) = &self.host.observer {
            // This thread must outlive the workers, so the scope waits for it and `Workers` does
            // not.
            spawn(workers.scope, "quorumlock-tell", || self.call_user(&observer.calls))?;
        }
        Ok(())
    }

    fn call_user(&self, calls: &CallQueue) {
        CALLS_USER_FOR.set(self);
        calls.run();
    }

    /// Renews leases, heals nodes and starts listeners until the client closes. None of these
    /// blocks or runs the user's code, so they can share one thread.
    fn run_tasks<'scope>(&'scope self, workers: &Workers<'scope, '_>, stop_workers: impl FnOnce()) {
        let quorum = &self.quorum;
        let mut tasks: Vec<Pin<Box<dyn Future<Output = ()>>>> = vec![Box::pin(async {
            self.timer.run(quorum).await;
            heal::linger(quorum).await;
            stop_workers();
        })];
        if quorum.heals() {
            tasks.push(Box::pin(contain_panic(heal::serve(quorum))));
        }
        for node in 0..self.pools.len() {
            let listen = move || {
                logging::defer_on_this_thread();
                listener::run(quorum, node, Connection::new(&self.pools[node]), &self.closed);
            };
            let start_thread = move || workers.start("quorumlock-wake", listen);
            tasks.push(Box::pin(listener::start_when_needed(quorum, node, start_thread)));
        }
        block_on(join(tasks));
    }
}

/// Runs `task`, and ends it if it panics, so that the leases on the same thread are still renewed.
async fn contain_panic(task: impl Future<Output = ()>) {
    let mut task = pin!(task);
    poll_fn(|context| {
        catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(context))).unwrap_or(Poll::Ready(()))
    })
    .await
}

/// The scoped threads that the timer's thread waits for when the client closes.
struct Workers<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    threads: RefCell<Vec<ScopedJoinHandle<'scope, ()>>>,
}

impl<'scope> Workers<'scope, '_> {
    fn start(&self, name: &str, work: impl FnOnce() + Send + 'scope) -> io::Result<()> {
        self.threads.borrow_mut().push(spawn(self.scope, name, work)?);
        Ok(())
    }

    /// Waits for every worker. A worker's panic is not passed on, because the rest of the client
    /// must still be closed.
    fn join(self) {
        for thread in self.threads.into_inner() {
            let _ = thread.join();
        }
    }
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, ()>> {
    thread::Builder::new().name(name.into()).spawn_scoped(scope, work)
}

/// Makes a pool of connections for each node.
fn pools(settings: &Settings, endpoints: &[Endpoint]) -> io::Result<Vec<Arc<Pool>>> {
    let thread_pool = start_thread_pool()?;
    let pool = |(node, endpoint): (usize, &Endpoint)| {
        let options = ConnectOptions {
            keys: settings.keys.of_node(node),
            connect_timeout: settings.connect_timeout,
            node_timeout: settings.node_timeout,
            judge: role::judge,
            turn: 0,
        };
        Pool::new(Arc::clone(&endpoint.dial), options, &thread_pool)
    };
    Ok(endpoints.iter().enumerate().map(pool).collect())
}

impl Running {
    pub(crate) fn start(
        settings: Settings,
        endpoints: Vec<Endpoint>,
        observer: Option<Arc<dyn Observer>>,
    ) -> Result<Running, Error> {
        let (lanes, inboxes): (_, Vec<_>) =
            endpoints.iter().map(|_| bounded(lane::CAPACITY)).unzip();
        let (lanes_running, lanes_ended) = bounded(0);
        let timer = Arc::new(Timer::new());
        let host = Arc::new(SystemHost {
            lanes,
            callbacks: CallQueue::new("an on_lost callback"),
            observer: observer.map(ObserverQueue::new),
            timer: Arc::clone(&timer),
        });
        let pools = pools(&settings, &endpoints).map_err(Error::no_thread)?;
        let nodes =
            endpoints.iter().map(|node| (Arc::clone(&node.name), node.min_replicas)).collect();
        let quorum = Quorum::new(Arc::clone(&host) as _, settings, nodes);
        let ((open, closed), (reporter, report)) = (bounded(0), bounded(1));
        let engine = Arc::new(Engine { quorum, timer, endpoints, pools, host, closed });

        let shared = Arc::clone(&engine);
        let owner = thread::Builder::new().name("quorumlock-timer".into()).spawn(move || {
            thread::scope(|scope| {
                shared.run(scope, inboxes, lanes_running, open, |started| {
                    drop(reporter.send(started))
                })
            });
        });
        let started = owner.and_then(|owner| {
            report.recv().unwrap_or(Ok(()))?;
            Ok(Running { engine, owner: Mutex::new(Some(owner)), report, lanes_ended })
        });
        started.map_err(Error::no_thread)
    }

    /// Stops the threads, and gives them a limited time to deliver the last releases.
    pub(crate) fn close(&self) {
        self.engine.timer.stop();
        if CALLS_USER_FOR.get() == Arc::as_ptr(&self.engine) {
            return;
        }
        let settings = &self.engine.quorum.settings;
        let deadline = clock::now() + settings.longest_answer() + settings.node_timeout;
        if !CALLS_USER_FOR.get().is_null() {
            // We are in a callback of another client. One of this client's callbacks may be closing
            // that client at the same moment. If each waited for the other's thread, both would be
            // stuck until the deadline, so we wait only for the lanes.
            let _ = self.lanes_ended.recv_timeout(clock::until(deadline));
            return;
        }
        match self.report.recv_timeout(clock::until(deadline)) {
            Err(RecvTimeoutError::Timeout) => {
                log::warn!(
                    "a thread of the client was still busy when it closed, so some releases may not have been delivered"
                )
            }
            _ => drop(lock(&self.owner).take().map(JoinHandle::join)),
        }
        logging::flush(deadline.min(clock::now() + LONGEST_FLUSH));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.close();
    }
}
