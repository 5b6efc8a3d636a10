//! A node's r2d2 pool, from which lanes, listeners and surveys get all their connections.
//!
//! r2d2 makes connections on a thread pool, and all nodes of a client share one such thread. A slow
//! node must not occupy it, so it only starts each attempt. The attempt then runs on a thread that
//! ends with it. That also lets a caller give up on a name lookup or a password source that hangs.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{io, panic, thread};

use crossbeam_channel::{Receiver, bounded, never, select_biased};
use r2d2::{ManageConnection, NopErrorHandler, PooledConnection};
use scheduled_thread_pool::ScheduledThreadPool;

use super::connection::greeting::ConnectOptions;
use super::connection::link::Link;
use super::connection::progress::ConnectProgress;
use super::connection::session::Session;
use crate::clock;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::moment::Moment;
use crate::sync::lock;

/// r2d2 needs a limit. The lane and the listener take one connection each, and so does every survey
/// that is running, so this is far more than a program is likely to reach.
const MOST_CONNECTIONS: u32 = 1024;

/// Opens sessions with one node, which is either a real server or the one in memory.
pub(crate) trait Dial: Send + Sync {
    fn dial(&self, options: &ConnectOptions, progress: &ConnectProgress) -> Result<Session, Fault>;
}

/// Starts the thread that a client's pools share. It ends when the last of them is closed.
pub(crate) fn start_thread_pool() -> io::Result<Arc<ScheduledThreadPool>> {
    // The thread pool panics if the system refuses its thread, so we try the system first. The
    // panic is still caught, because something else may take the last thread in between.
    let _ = thread::Builder::new().spawn(|| {})?.join();
    let build = || {
        ScheduledThreadPool::builder().num_threads(1).thread_name_pattern("quorumlock-pool").build()
    };
    panic::catch_unwind(build).map(Arc::new).map_err(|_| io::Error::other("the system refused it"))
}

/// The source of all connections to one node.
pub(crate) struct Pool {
    /// Closing takes this out, so that the thread pool ends even if the user keeps the client.
    r2d2: Mutex<Option<r2d2::Pool<Manager>>>,
    manager: Manager,
    thread_pool: Weak<ScheduledThreadPool>,
}

impl Pool {
    /// Makes an empty pool, which connects only when it is asked for a connection.
    pub(crate) fn new(
        node: Arc<dyn Dial>,
        options: ConnectOptions,
        thread_pool: &Arc<ScheduledThreadPool>,
    ) -> Arc<Pool> {
        let manager = Manager { node, options: Arc::new(options) };
        let r2d2 = r2d2::Pool::builder()
            .max_size(MOST_CONNECTIONS)
            .min_idle(Some(0))
            .idle_timeout(None)
            .max_lifetime(None)
            .connection_timeout(manager.options.connect_timeout)
            .error_handler(Box::new(NopErrorHandler))
            .thread_pool(Arc::clone(thread_pool))
            .build_unchecked(manager.clone());
        let thread_pool = Arc::downgrade(thread_pool);
        Arc::new(Pool { r2d2: Mutex::new(Some(r2d2)), manager, thread_pool })
    }

    /// Makes a pool for the same node that greets it with other options, such as a trial's keys.
    pub(crate) fn with_options(&self, options: ConnectOptions) -> Result<Arc<Pool>, Fault> {
        let thread_pool = self.thread_pool.upgrade().ok_or_else(Fault::closed)?;
        Ok(Pool::new(Arc::clone(&self.manager.node), options, &thread_pool))
    }

    pub(crate) fn options(&self) -> &ConnectOptions {
        &self.manager.options
    }

    /// Refuses new connections from now on. Those that are in use stay open.
    pub(crate) fn close(&self) {
        lock(&self.r2d2).take();
    }

    fn check_out(&self) -> Result<PooledConnection<Manager>, Fault> {
        let r2d2 = lock(&self.r2d2).clone().ok_or_else(Fault::closed)?;
        r2d2.get().map_err(|_| Fault::timeout())
    }
}

/// Tells r2d2 how to make a connection to one node.
#[derive(Clone)]
struct Manager {
    node: Arc<dyn Dial>,
    options: Arc<ConnectOptions>,
}

impl ManageConnection for Manager {
    type Connection = ConnectionState;
    type Error = Fault;

    /// Starts an attempt and never fails. After an error, r2d2 would keep the caller waiting, retry
    /// at its own pace and reduce the cause to a string. So the caller gets any error from the
    /// attempt itself instead.
    fn connect(&self) -> Result<ConnectionState, Fault> {
        let (sender, outcome) = bounded(1);
        let attempt =
            ConnectAttempt { outcome, progress: ConnectProgress::default(), began: clock::now() };
        let (Manager { node, options }, progress) = (self.clone(), attempt.progress.clone());
        let reporter = sender.clone();
        let dial = move || drop(reporter.send(node.dial(&options, &progress)));
        if let Err(error) = thread::Builder::new().name("quorumlock-dial".into()).spawn(dial) {
            let _ = sender.send(Err(Fault::no_thread(error)));
        }
        Ok(ConnectionState::Opening(attempt))
    }

    /// An attempt stays in the pool if its caller timed out before r2d2 had started it. The next
    /// caller gets it only while it is recent, because the server may have changed since.
    fn is_valid(&self, state: &mut ConnectionState) -> Result<(), Fault> {
        match state {
            ConnectionState::Opening(attempt)
                if !clock::has_passed(attempt.began + self.options.connect_timeout) =>
            {
                Ok(())
            }
            _ => Err(Fault::timeout()),
        }
    }

    /// No connection passes from one user to the next. A lane's may have replies outstanding, a
    /// listener's is subscribed, and a survey must see the server and the login as they are now.
    fn has_broken(&self, _: &mut ConnectionState) -> bool {
        true
    }
}

/// What r2d2 hands out as a connection. It begins as an attempt, which may become a session.
enum ConnectionState {
    Opening(ConnectAttempt),
    Open(Box<Session>),
}

/// An attempt to connect, which runs on a thread of its own.
struct ConnectAttempt {
    outcome: Receiver<Result<Session, Fault>>,
    progress: ConnectProgress,
    began: Moment,
}

impl ConnectAttempt {
    /// Returns the outcome, or `None` if there is none by `deadline`. When `cancel` becomes ready,
    /// the deadline is brought forward to `grace` from then.
    fn wait(
        &self,
        deadline: &mut Moment,
        cancel: &Receiver<()>,
        grace: Duration,
    ) -> Option<Result<Session, Fault>> {
        let panicked = |_| Err(Fault::new(NodeErrorKind::Unreachable, "connecting to it panicked"));
        let (mut cancel, nothing) = (cancel, never());
        loop {
            select_biased! {
                recv(self.outcome) -> outcome => return Some(outcome.unwrap_or_else(panicked)),
                recv(cancel) -> _ => {
                    *deadline = (clock::now() + grace).min(*deadline);
                    cancel = &nothing;
                }
                default(clock::until(*deadline)) => return None,
            }
        }
    }
}

/// One user's connection to a node, which is taken from the pool and replaced as needed.
///
/// | state | meaning | what [`open`](Connection::open) does |
/// |---|---|---|
/// | closed | Nothing is checked out. | It checks out a new attempt. |
/// | opening | An attempt is running, or nobody has read its outcome yet. | It waits. Success makes the connection open, and failure closes it. |
/// | open | There is a session. | It checks the session, and closes it if the check fails. |
///
/// A wait that times out leaves the state at opening. So a node that hangs costs each user one
/// thread, however often that user tries again.
pub(crate) struct Connection {
    pool: Arc<Pool>,
    state: Option<PooledConnection<Manager>>,
}

impl Connection {
    pub(crate) fn new(pool: &Arc<Pool>) -> Connection {
        Connection { pool: Arc::clone(pool), state: None }
    }

    pub(crate) fn options(&self) -> &ConnectOptions {
        self.pool.options()
    }

    /// Returns a session that has passed its check, and connects first if need be. It gives up
    /// after the connect timeout, or `grace` after `cancel` has become ready.
    pub(crate) fn open(
        &mut self,
        cancel: &Receiver<()>,
        grace: Duration,
    ) -> Result<&mut Session, Fault> {
        let (options, asked) = (self.pool.options(), clock::now());
        let mut deadline = None;
        loop {
            let state = match &mut self.state {
                Some(state) => &mut **state,
                closed => &mut **closed.insert(self.pool.check_out()?),
            };
            match state {
                // The session is checked first because an acquire is never sent twice. One that
                // went into a dead connection would cost this node's vote.
                ConnectionState::Open(session) => match session.check(&options.keys) {
                    Ok(()) => return self.session(),
                    Err(_) => self.state = None,
                },
                ConnectionState::Opening(attempt) => {
                    let deadline =
                        deadline.get_or_insert_with(|| clock::now() + options.connect_timeout);
                    match attempt.wait(deadline, cancel, grace) {
                        None => return Err(attempt.progress.overdue()),
                        Some(Ok(session)) => *state = ConnectionState::Open(Box::new(session)),
                        // An attempt from before this call says nothing about the server now.
                        Some(Err(_)) if attempt.began < asked => self.state = None,
                        Some(Err(fault)) => {
                            self.state = None;
                            return Err(fault);
                        }
                    }
                }
            }
        }
    }

    /// Returns the session that was opened last. It never connects, because a reply must be read
    /// from the connection that carried its request.
    pub(crate) fn session(&mut self) -> Result<&mut Session, Fault> {
        match self.state.as_deref_mut() {
            Some(ConnectionState::Open(session)) => Ok(session),
            _ => Err(Fault::closed()),
        }
    }

    pub(crate) fn link(&mut self) -> Result<&mut Link, Fault> {
        Ok(&mut self.session()?.link)
    }

    /// Closes the session, if there is one. An attempt that is still running is kept.
    pub(crate) fn close(&mut self) {
        self.state.take_if(|state| matches!(**state, ConnectionState::Open(_)));
    }
}

#[cfg(test)]
mod tests {
    use crossbeam_channel::{Sender, unbounded};

    use super::*;
    use crate::format::keys::Keys;

    /// A node that counts its attempts, and refuses each as soon as `gate` lets it.
    struct Refusing {
        gate: Receiver<()>,
        attempts: Sender<()>,
    }

    impl Dial for Refusing {
        fn dial(&self, _: &ConnectOptions, _: &ConnectProgress) -> Result<Session, Fault> {
            let _ = self.attempts.send(());
            let _ = self.gate.recv();
            Err(Fault::protocol())
        }
    }

    /// Returns a connection to a node that hangs until the sender is dropped, and its attempts.
    fn hanging(thread_pool: &Arc<ScheduledThreadPool>) -> (Connection, Sender<()>, Receiver<()>) {
        let ((release, gate), (attempts, counted)) = (bounded(0), unbounded());
        let options = ConnectOptions {
            keys: Keys::new(Vec::new()).unwrap(),
            connect_timeout: Duration::from_secs(60),
            node_timeout: Duration::from_secs(60),
            judge: |_, _| Ok(()),
            turn: 0,
        };
        let pool = Pool::new(Arc::new(Refusing { gate, attempts }), options, thread_pool);
        (Connection::new(&pool), release, counted)
    }

    fn fault(connection: &mut Connection, cancel: &Receiver<()>) -> NodeErrorKind {
        connection.open(cancel, Duration::ZERO).map(drop).unwrap_err().kind
    }

    #[test]
    fn an_attempt_that_hangs_delays_no_other_node_and_no_other_user() {
        let (thread_pool, (_, cancelled)) = (start_thread_pool().unwrap(), bounded(0));
        let (mut stuck, _release, attempts) = hanging(&thread_pool);
        assert_eq!(fault(&mut stuck, &cancelled), NodeErrorKind::Timeout);
        assert_eq!(fault(&mut Connection::new(&stuck.pool), &cancelled), NodeErrorKind::Timeout);
        assert_eq!(attempts.iter().take(2).count(), 2);

        let (mut other, release, _) = hanging(&thread_pool);
        drop(release);
        assert_eq!(fault(&mut other, &never()), NodeErrorKind::Protocol);
    }

    #[test]
    fn an_attempt_that_hangs_is_not_repeated_and_its_late_failure_is_not_believed() {
        let (thread_pool, (_, cancelled)) = (start_thread_pool().unwrap(), bounded(0));
        let (mut connection, release, attempts) = hanging(&thread_pool);
        for _ in 0..10 {
            assert_eq!(fault(&mut connection, &cancelled), NodeErrorKind::Timeout);
            connection.close();
        }
        attempts.recv().unwrap();
        drop(release);
        assert_eq!(fault(&mut connection, &never()), NodeErrorKind::Protocol);
        assert_eq!(attempts.len(), 1);
    }
}
