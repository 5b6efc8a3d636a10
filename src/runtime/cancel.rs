//! Lets one thread cancel the waits of others.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use crate::sync::lock;

/// Ends waits from another thread. Clones share one state, and a cancelled token stays cancelled.
///
/// Give it to [`Mutex::cancel_on`](crate::Mutex::cancel_on). It has no effect on a guard that was
/// already returned.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<Cancellation>);

/// The state that a token's clones share.
#[derive(Debug, Default)]
struct Cancellation {
    cancelled: AtomicBool,
    /// The key is the address of the waker's data, which differs for each waiting thread.
    waiting: Mutex<BTreeMap<usize, Waker>>,
}

impl CancelToken {
    /// Makes a token that is not cancelled.
    pub fn new() -> CancelToken {
        CancelToken::default()
    }

    /// Makes every present and future wait on this token fail with
    /// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::SeqCst);
        lock(&self.0.waiting).values().for_each(Waker::wake_by_ref);
    }

    /// Returns whether [`cancel`](CancelToken::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    /// Makes `cancel` wake `waker`, until the returned value is dropped.
    pub(super) fn sign_up(&self, waker: &Waker) -> SignUp<'_> {
        let key = waker.data().addr();
        lock(&self.0.waiting).insert(key, waker.clone());
        SignUp(self, key)
    }
}

/// One waker's entry in a token, with its key. Dropping this removes the entry.
pub(super) struct SignUp<'a>(&'a CancelToken, usize);

impl Drop for SignUp<'_> {
    fn drop(&mut self) {
        lock(&self.0.0.waiting).remove(&self.1);
    }
}
