//! A node's r2d2 pool. It connects on a thread of its own, so a stuck name lookup holds up nothing.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, select};
use r2d2::{ManageConnection, NopErrorHandler, PooledConnection};
use scheduled_thread_pool::ScheduledThreadPool;

use super::address::Address;
use super::fault::Fault;
use super::link::Link;
use super::{Settings, route};
use crate::clock::Moment;

/// The shortest idle time after which a server may close a connection (`timeout 1`).
const MAY_BE_CLOSED_AFTER: Duration = Duration::from_secs(1);
/// Ample time for r2d2 to put a finished connection in the pool.
const HANDOVER: Duration = Duration::from_millis(20);

/// The outcome of connecting. A failure goes through the pool like a link, because r2d2 would
/// otherwise keep the caller waiting, retry at its own pace and reduce the cause to a string.
pub(super) struct Dialled {
    pub(super) link: Result<Link, Fault>,
    pub(super) began: Moment,
}

pub(super) struct Dialler {
    address: Address,
    settings: Arc<Settings>,
    finished: Sender<()>,
}

impl ManageConnection for Dialler {
    type Connection = Dialled;
    type Error = Fault;

    fn connect(&self) -> Result<Dialled, Fault> {
        let began = Moment::now();
        let link = route::open(&self.address, &self.settings);
        let _ = self.finished.try_send(());
        Ok(Dialled { link, began })
    }

    /// An acquire is never sent twice, so one sent into a dead connection would cost the node's vote.
    fn is_valid(&self, dialled: &mut Dialled) -> Result<(), Fault> {
        let Ok(link) = &mut dialled.link else { return Ok(()) };
        link.voucher.as_mut().map_or(Ok(()), |voucher| voucher.check())?;
        if (link.last_used + MAY_BE_CLOSED_AFTER).has_passed() { link.ping() } else { Ok(()) }
    }

    fn has_broken(&self, dialled: &mut Dialled) -> bool {
        !dialled.link.as_ref().is_ok_and(|link| !link.broken)
    }
}

pub(super) struct Pool {
    pool: r2d2::Pool<Dialler>,
    finished: Receiver<()>,
    connect_timeout: Duration,
}

impl Pool {
    /// Makes an empty pool for one connection. It connects only when asked.
    pub(super) fn new(address: Address, settings: Arc<Settings>) -> Pool {
        let (sender, finished) = bounded(1);
        let connect_timeout = settings.connect_timeout;
        let thread =
            ScheduledThreadPool::builder().num_threads(1).thread_name_pattern("quorumlock-dial");
        let pool = r2d2::Pool::builder()
            .max_size(1)
            .min_idle(Some(0))
            .idle_timeout(None)
            .max_lifetime(None)
            .error_handler(Box::new(NopErrorHandler))
            .thread_pool(Arc::new(thread.build()))
            .build_unchecked(Dialler { address, settings, finished: sender });
        Pool { pool, finished, connect_timeout }
    }

    /// The pooled link, or the outcome of a new attempt to connect. It stops waiting when `abort` is ready.
    pub(super) fn check_out(
        &self,
        abort: &Receiver<()>,
    ) -> Result<PooledConnection<Dialler>, Fault> {
        let asked = Moment::now();
        let mut deadline = None;
        let mut wait = Duration::ZERO;
        loop {
            if let Ok(dialled) = self.pool.get_timeout(wait) {
                let _ = self.finished.try_recv();
                // A failure from before this call says nothing about the server now.
                if dialled.link.is_ok() || dialled.began >= asked {
                    return Ok(dialled);
                }
                wait = Duration::ZERO;
                continue;
            }
            let deadline = *deadline.get_or_insert_with(|| Moment::now() + self.connect_timeout);
            let handing_over = wait == HANDOVER;
            select! {
                recv(self.finished) -> _ => wait = HANDOVER,
                recv(abort) -> _ => return Err(Fault::closed()),
                default(if handing_over { Duration::ZERO } else { deadline.left() }) => {
                    if deadline.has_passed() {
                        return Err(Fault::timeout());
                    }
                }
            }
        }
    }
}
