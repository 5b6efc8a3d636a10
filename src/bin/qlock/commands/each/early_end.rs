//! Ending a list before all its items are done, after a signal or when no item can run.

use std::sync::Mutex;

use crossbeam_channel::{Receiver, Sender, bounded};
use quorumlock::CancelToken;

use crate::exit::Failure;
use crate::system::threads::lock_mutex;

pub struct EarlyEnd {
    /// The library takes no more items once this is cancelled.
    pub token: CancelToken,
    /// Nothing is sent here. It is disconnected at the end, which wakes a wait for more input.
    pub triggered: Receiver<()>,
    sender: Mutex<Option<Sender<()>>>,
    cause: Mutex<Option<Failure>>,
}

impl EarlyEnd {
    pub fn new() -> EarlyEnd {
        let (sender, triggered) = bounded(0);
        let sender = Mutex::new(Some(sender));
        EarlyEnd { token: CancelToken::new(), triggered, sender, cause: Mutex::default() }
    }

    /// Lets no more items be taken. The first `cause` that is given decides the exit status.
    pub fn trigger(&self, cause: Failure) {
        lock_mutex(&self.cause).get_or_insert(cause);
        self.token.cancel();
        *lock_mutex(&self.sender) = None;
    }

    pub fn take_cause(&self) -> Option<Failure> {
        lock_mutex(&self.cause).take()
    }
}
