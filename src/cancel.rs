//! Cancelling a wait from another thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::sync::lock;

/// Ends waits from another thread. Clones share one state, and a cancelled token stays cancelled.
///
/// Give it to [`Mutex::cancel_on`](crate::Mutex::cancel_on). It has no effect on a guard that was
/// already returned.
#[derive(Clone, Debug)]
pub struct CancelToken(Arc<State>);

#[derive(Debug)]
struct State {
    cancelled: AtomicBool,
    /// Nothing is ever sent: dropping the sender wakes every receiver.
    open: Mutex<Option<Sender<()>>>,
    signal: Receiver<()>,
}

impl CancelToken {
    /// Makes a token that is not cancelled.
    pub fn new() -> CancelToken {
        let (open, signal) = bounded(0);
        CancelToken(Arc::new(State {
            cancelled: AtomicBool::new(false),
            open: Mutex::new(Some(open)),
            signal,
        }))
    }

    /// Makes every present and future wait on this token fail with
    /// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::SeqCst);
        lock(&self.0.open).take();
    }

    /// Whether [`cancel`](CancelToken::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    /// A channel that becomes ready on cancellation.
    pub(crate) fn signal(&self) -> &Receiver<()> {
        &self.0.signal
    }
}

impl Default for CancelToken {
    fn default() -> CancelToken {
        CancelToken::new()
    }
}
