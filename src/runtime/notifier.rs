//! The thread that runs `on_lost` callbacks, so that a slow one holds up no renewal.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::protocol::error::Error;
use crate::protocol::host::Callback;
use crate::sync::lock;

type Notice = (Callback, Error);

thread_local! {
    static IS_NOTIFIER: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Notifier {
    outbox: Mutex<Option<Sender<Notice>>>,
    inbox: Receiver<Notice>,
}

impl Notifier {
    pub(super) fn new() -> Notifier {
        let (outbox, inbox) = unbounded();
        Notifier { outbox: Mutex::new(Some(outbox)), inbox }
    }

    /// Whether this thread runs callbacks, and so must not wait for a client's threads to end.
    pub(super) fn is_this_thread() -> bool {
        IS_NOTIFIER.get()
    }

    /// Queues the callbacks. Once the thread has stopped, it runs them here.
    pub(super) fn call(&self, callbacks: Vec<Callback>, error: &Error) {
        let outbox = lock(&self.outbox).clone();
        for notice in callbacks.into_iter().map(|callback| (callback, error.clone())) {
            match &outbox {
                Some(outbox) => drop(outbox.send(notice)),
                None => deliver(notice),
            }
        }
    }

    /// Works on this thread until [`stop`](Notifier::stop) and the end of the queue.
    pub(super) fn run(&self) {
        IS_NOTIFIER.set(true);
        self.inbox.iter().for_each(deliver);
    }

    pub(super) fn stop(&self) {
        lock(&self.outbox).take();
    }
}

fn deliver((callback, error): Notice) {
    if catch_unwind(AssertUnwindSafe(|| callback(error))).is_err() {
        log::error!("an on_lost callback panicked");
    }
}
