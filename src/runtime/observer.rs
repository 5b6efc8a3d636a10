//! Tells the user's metrics what a client does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::logging;
use super::user_code::CallQueue;
use crate::format::fault::NodeError;
use crate::format::target::Target;
use crate::protocol::error::Error;
use crate::protocol::host::Event;

/// Only this many events may wait, so that a stuck observer cannot fill the memory.
const MOST_QUEUED: usize = 100_000;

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

/// A client's observer, and the calls that are waiting for its thread.
pub(super) struct ObserverQueue {
    observer: Arc<dyn Observer>,
    pub(super) calls: CallQueue,
    has_overflowed: AtomicBool,
}

impl ObserverQueue {
    pub(super) fn new(observer: Arc<dyn Observer>) -> ObserverQueue {
        ObserverQueue {
            observer,
            calls: CallQueue::new("the observer"),
            has_overflowed: false.into(),
        }
    }

    /// Queues the calls that tell the observer of `event`. It never blocks.
    pub(super) fn report(&self, event: Event<'_>) {
        match event {
            Event::Waiting(target, error) => {
                let error = error.clone();
                self.queue_for(target, move |observer, name| observer.waiting(name, &error));
            }
            Event::GaveUp(target, error, Some(waited)) if error.may_pass() => {
                let error = error.clone();
                self.queue_for(target, move |observer, name| {
                    observer.timed_out(name, waited, &error)
                });
            }
            Event::GaveUp(target, error, _) if error.is_busy() => {
                let error = error.clone();
                self.queue_for(target, move |observer, name| observer.busy(name, &error));
            }
            Event::Acquired(target, waited) => {
                self.queue_for(target, move |observer, name| observer.acquired(name, waited));
            }
            Event::Renewed(target, left) => {
                self.queue_for(target, move |observer, name| observer.renewed(name, left));
            }
            Event::Released(target, held) => {
                self.queue_for(target, move |observer, name| observer.released(name, held));
            }
            Event::Lost(target, error) => {
                let error = error.clone();
                self.queue_for(target, move |observer, name| observer.lost(name, &error));
            }
            Event::NodeDown(error) => self.queue(move |observer| observer.node_down(&error)),
            Event::NodeUp(node) => {
                let node = Arc::clone(node);
                self.queue(move |observer| observer.node_up(&node));
            }
            Event::GaveUp(..) | Event::Callbacks(..) | Event::LookAtLeases | Event::Log(..) => {}
        }
    }

    /// Queues `call` for each name of a lock, because one lock may have several.
    fn queue_for(
        &self,
        target: &Arc<Target>,
        call: impl Fn(&dyn Observer, &[u8]) + Send + 'static,
    ) {
        let target = Arc::clone(target);
        self.queue(move |observer| {
            target.names.iter().for_each(|name| call(observer, name.name()))
        });
    }

    fn queue(&self, call: impl FnOnce(&dyn Observer) + Send + 'static) {
        if self.calls.len() < MOST_QUEUED {
            let observer = Arc::clone(&self.observer);
            // An observer hears nothing more once its client has closed.
            let _ = self.calls.push(Box::new(move || call(&*observer)));
        } else if !self.has_overflowed.swap(true, Relaxed) {
            logging::log(
                log::Level::Warn,
                format_args!(
                    "the observer is {MOST_QUEUED} events behind, and misses those that follow"
                ),
            );
        }
    }
}
