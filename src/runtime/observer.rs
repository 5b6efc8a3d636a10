//! Telling a metrics system what a client does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::journal;
use crate::format::fault::NodeError;
use crate::format::target::Target;
use crate::protocol::error::Error;
use crate::sync::lock;

/// How many events may wait for an observer.
const BACKLOG: usize = 100_000;

/// Hears what a client does, for metrics. Give one to [`ClientBuilder::observer`](crate::ClientBuilder::observer).
///
/// The calls come one at a time, on a thread of their own, so a slow observer holds up no lock. If
/// it falls 100,000 events behind, later ones are dropped and a warning is logged. Each `acquired`
/// is followed by one `released` or `lost`, and a lock on several names gives calls for each.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use std::time::Duration;
///
/// static WAITED_MS: AtomicU64 = AtomicU64::new(0);
///
/// struct Metrics;
///
/// impl quorumlock::Observer for Metrics {
///     fn acquired(&self, _name: &[u8], waited: Duration) {
///         WAITED_MS.fetch_add(waited.as_millis() as u64, Ordering::Relaxed);
///     }
/// }
///
/// # let servers = quorumlock::testing::Servers::start(1)?;
/// # let urls = servers.urls();
/// let client = quorumlock::Client::builder(urls).observer(Metrics).connect()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[expect(unused_variables, reason = "the docs show the names")]
pub trait Observer: Send + Sync + 'static {
    /// A call waits, because the lock is busy or the nodes are in quarantine, as `error` says.
    fn waiting(&self, name: &[u8], error: &Error) {}

    /// A call that would not wait, or whose retry policy gave up, found the lock busy.
    fn busy(&self, name: &[u8], error: &Error) {}

    /// A call's time was up after it had `waited`, with the lock busy or the nodes unavailable.
    fn timed_out(&self, name: &[u8], waited: Duration, error: &Error) {}

    /// A lock was taken, `waited` after the call began; or it was resumed from a string.
    fn acquired(&self, name: &[u8], waited: Duration) {}

    /// A lock was renewed or extended, and is now valid for `remaining`.
    fn renewed(&self, name: &[u8], remaining: Duration) {}

    /// A lock was released or turned into a string, after it was `held` for this long.
    fn released(&self, name: &[u8], held: Duration) {}

    /// A lock ended in another way.
    fn lost(&self, name: &[u8], error: &Error) {}

    /// A node stopped answering, or its first connection failed.
    fn node_down(&self, error: &NodeError) {}

    /// A node was connected to, for the first time or after it was down.
    fn node_up(&self, node: &str) {}
}

impl<T: Observer + ?Sized> Observer for Arc<T> {
    fn waiting(&self, name: &[u8], error: &Error) {
        T::waiting(self, name, error);
    }

    fn busy(&self, name: &[u8], error: &Error) {
        T::busy(self, name, error);
    }

    fn timed_out(&self, name: &[u8], waited: Duration, error: &Error) {
        T::timed_out(self, name, waited, error);
    }

    fn renewed(&self, name: &[u8], remaining: Duration) {
        T::renewed(self, name, remaining);
    }

    fn acquired(&self, name: &[u8], waited: Duration) {
        T::acquired(self, name, waited);
    }

    fn released(&self, name: &[u8], held: Duration) {
        T::released(self, name, held);
    }

    fn lost(&self, name: &[u8], error: &Error) {
        T::lost(self, name, error);
    }

    fn node_down(&self, error: &NodeError) {
        T::node_down(self, error);
    }

    fn node_up(&self, node: &str) {
        T::node_up(self, node);
    }
}

pub(super) enum Notice {
    Waiting(Arc<Target>, Error),
    GaveUp(Arc<Target>, Error, Option<Duration>),
    Renewed(Arc<Target>, Duration),
    Acquired(Arc<Target>, Duration),
    Released(Arc<Target>, Duration),
    Lost(Arc<Target>, Error),
    NodeDown(NodeError),
    NodeUp(Arc<str>),
}

/// The way to a client's observer, if it has one.
pub(super) struct Events(Option<Queue>);

struct Queue {
    observer: Arc<dyn Observer>,
    /// `None` ends the observer's thread.
    outbox: Sender<Option<Notice>>,
    inbox: Mutex<Option<Receiver<Option<Notice>>>>,
    has_overflowed: AtomicBool,
}

impl Events {
    pub(super) fn new(observer: Option<Arc<dyn Observer>>) -> Events {
        Events(observer.map(|observer| {
            let (outbox, inbox) = unbounded();
            Queue { observer, outbox, inbox: Mutex::new(Some(inbox)), has_overflowed: false.into() }
        }))
    }

    pub(super) fn are_observed(&self) -> bool {
        self.0.is_some()
    }

    /// Queues an event, which is made only if someone observes. It never blocks.
    pub(super) fn send(&self, event: impl FnOnce() -> Notice) {
        let Some(queue) = &self.0 else { return };
        if queue.outbox.len() < BACKLOG {
            let _ = queue.outbox.send(Some(event()));
        } else if !queue.has_overflowed.swap(true, Relaxed) {
            journal::log(
                log::Level::Warn,
                format_args!(
                    "the observer is {BACKLOG} events behind, and misses those that follow"
                ),
            );
        }
    }

    /// Calls the observer on this thread, until [`stop`](Events::stop) and the end of the queue.
    pub(super) fn run(&self) {
        let Some(queue) = &self.0 else { return };
        let inbox = lock(&queue.inbox).take();
        for event in inbox.into_iter().flatten().map_while(|event| event) {
            if catch_unwind(AssertUnwindSafe(|| deliver(&*queue.observer, &event))).is_err() {
                log::error!("the observer panicked");
            }
        }
    }

    pub(super) fn stop(&self) {
        let _ = self.0.as_ref().map(|queue| queue.outbox.send(None));
    }
}

fn deliver(observer: &dyn Observer, event: &Notice) {
    let each = |target: &Target, call: &dyn Fn(&[u8])| {
        target.names.iter().for_each(|name| call(name.name()));
    };
    match event {
        Notice::Waiting(target, error) => each(target, &|name| observer.waiting(name, error)),
        Notice::GaveUp(target, error, Some(waited)) if error.may_pass() => {
            each(target, &|name| observer.timed_out(name, *waited, error))
        }
        Notice::GaveUp(target, error, _) if error.is_busy() => {
            each(target, &|name| observer.busy(name, error))
        }
        Notice::GaveUp(..) => {}
        Notice::Renewed(target, left) => each(target, &|name| observer.renewed(name, *left)),
        Notice::Acquired(target, waited) => each(target, &|name| observer.acquired(name, *waited)),
        Notice::Released(target, held) => each(target, &|name| observer.released(name, *held)),
        Notice::Lost(target, error) => each(target, &|name| observer.lost(name, error)),
        Notice::NodeDown(error) => observer.node_down(error),
        Notice::NodeUp(node) => observer.node_up(node),
    }
}
