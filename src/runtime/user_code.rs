//! A queue of calls into the user's code. Such a call may block or panic, so a thread that does
//! nothing else makes it. A client has one queue for `on_lost` callbacks and one for its observer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::sync::lock;

type UserCall = Box<dyn FnOnce() + Send>;

pub(super) struct CallQueue {
    /// If a call panics, the log calls it by this name, such as `the observer`.
    what: &'static str,
    /// Closing drops the sender, which ends the thread once the queue is empty.
    sender: Mutex<Option<Sender<UserCall>>>,
    receiver: Receiver<UserCall>,
}

impl CallQueue {
    pub(super) fn new(what: &'static str) -> CallQueue {
        let (sender, receiver) = unbounded();
        CallQueue { what, sender: Mutex::new(Some(sender)), receiver }
    }

    pub(super) fn len(&self) -> usize {
        self.receiver.len()
    }

    /// Queues a call without blocking, or gives it back if the queue is closed.
    pub(super) fn push(&self, call: UserCall) -> Result<(), UserCall> {
        match &*lock(&self.sender) {
            Some(sender) => sender.send(call).map_err(|unsent| unsent.0),
            None => Err(call),
        }
    }

    /// Makes the calls on this thread, until the queue is closed and empty.
    pub(super) fn run(&self) {
        for call in &self.receiver {
            self.call_now(call);
        }
    }

    /// Makes one call on this thread. A panic is only logged, so that later calls are still made.
    pub(super) fn call_now(&self, call: UserCall) {
        if catch_unwind(AssertUnwindSafe(call)).is_err() {
            log::error!("{} panicked", self.what);
        }
    }

    pub(super) fn close(&self) {
        lock(&self.sender).take();
    }
}
