//! A node's r2d2 pool. It connects on a thread of its own, so a stuck name lookup holds up nothing.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{panic, thread};

use crossbeam_channel::{Receiver, Sender, bounded, never, select};
use r2d2::{ManageConnection, NopErrorHandler, PooledConnection};
use scheduled_thread_pool::ScheduledThreadPool;

use crate::clock;
use crate::format::fault::Fault;
use crate::moment::Moment;
use crate::sync::lock;
use crate::transport::connection::greeting::Options;
use crate::transport::connection::progress::Progress;
use crate::transport::connection::session::Session;

/// Ample time for r2d2 to put a finished connection in the pool.
const HANDOVER: Duration = Duration::from_millis(20);

/// A way to reach one node.
pub(crate) trait Dial: Send + Sync {
    fn dial(&self, options: &Options, progress: &Progress) -> Result<Session, Fault>;
}

/// The outcome of connecting. A failure goes through the pool like a session, because r2d2 would
/// otherwise keep the caller waiting, retry at its own pace and reduce the cause to a string.
pub(crate) struct Dialled {
    session: Result<Session, Fault>,
    began: Moment,
}

impl Dialled {
    pub(crate) fn session(&mut self) -> Result<&mut Session, Fault> {
        self.session.as_mut().map_err(|fault| fault.clone())
    }
}

/// A session that goes back to its pool when this is dropped.
pub(crate) type CheckedOut = PooledConnection<Dialler>;

pub(crate) struct Dialler {
    node: Arc<dyn Dial>,
    options: Arc<Options>,
    latest: Arc<Mutex<Progress>>,
    finished: Sender<()>,
}

impl ManageConnection for Dialler {
    type Connection = Dialled;
    type Error = Fault;

    fn connect(&self) -> Result<Dialled, Fault> {
        let (began, progress) = (clock::now(), Progress::default());
        *lock(&self.latest) = progress.clone();
        let session = self.node.dial(&self.options, &progress);
        let _ = self.finished.try_send(());
        Ok(Dialled { session, began })
    }

    /// An acquire is never sent twice, so one sent into a dead connection would cost the node's vote.
    fn is_valid(&self, dialled: &mut Dialled) -> Result<(), Fault> {
        dialled.session.as_mut().map_or(Ok(()), |session| session.check(&self.options.keys))
    }

    fn has_broken(&self, dialled: &mut Dialled) -> bool {
        !dialled.session.as_ref().is_ok_and(|session| !session.link.broken)
    }
}

pub(crate) struct Pool {
    pool: r2d2::Pool<Dialler>,
    /// How far the latest attempt to connect has come.
    latest: Arc<Mutex<Progress>>,
    finished: Receiver<()>,
    connect_timeout: Duration,
}

impl Pool {
    /// Makes an empty pool for one connection. It connects only when asked.
    pub(crate) fn new(node: Arc<dyn Dial>, options: Arc<Options>) -> Result<Pool, Fault> {
        let (sender, finished) = bounded(1);
        let (connect_timeout, latest) = (options.connect_timeout, Arc::default());
        let pool = r2d2::Pool::builder()
            .max_size(1)
            .min_idle(Some(0))
            .idle_timeout(None)
            .max_lifetime(None)
            .error_handler(Box::new(NopErrorHandler))
            .thread_pool(Arc::new(dialling_thread()?))
            .build_unchecked(Dialler {
                node,
                options,
                latest: Arc::clone(&latest),
                finished: sender,
            });
        Ok(Pool { pool, latest, finished, connect_timeout })
    }

    /// The pooled session, or the outcome of a new attempt to connect. It waits at most `grace`
    /// once `closed` is ready.
    pub(crate) fn check_out(
        &self,
        closed: &Receiver<()>,
        grace: Duration,
    ) -> Result<CheckedOut, Fault> {
        let (asked, nothing) = (clock::now(), never());
        let (mut deadline, mut closed, mut wait) = (None, closed, Duration::ZERO);
        loop {
            if let Ok(dialled) = self.pool.get_timeout(wait) {
                let _ = self.finished.try_recv();
                // A failure from before this call says nothing about the server now.
                if dialled.session.is_ok() || dialled.began >= asked {
                    return Ok(dialled);
                }
                wait = Duration::ZERO;
                continue;
            }
            let deadline = deadline.get_or_insert_with(|| clock::now() + self.connect_timeout);
            let handing_over = wait == HANDOVER;
            select! {
                recv(self.finished) -> _ => wait = HANDOVER,
                recv(closed) -> _ => (*deadline, closed) = ((clock::now() + grace).min(*deadline), &nothing),
                default(if handing_over { Duration::ZERO } else { clock::until(*deadline) }) => {
                    if clock::has_passed(*deadline) {
                        return Err(lock(&self.latest).overdue());
                    }
                }
            }
        }
    }
}

/// The thread pool that r2d2 needs panics if the system refuses its thread. So the system is tried
/// first, and the panic is caught if something else has taken the last thread since.
fn dialling_thread() -> Result<ScheduledThreadPool, Fault> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = lock(&ONE_AT_A_TIME);
    let _ = thread::Builder::new().spawn(|| {}).map_err(Fault::no_thread)?.join();
    let build = || {
        ScheduledThreadPool::builder().num_threads(1).thread_name_pattern("quorumlock-dial").build()
    };
    panic::catch_unwind(build).map_err(|_| Fault::no_thread("the system refused it"))
}
