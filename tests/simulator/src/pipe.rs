//! One connection: bytes that arrive in order, late or never.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::Waker;
use std::time::Duration;

use redis::Value;

use crate::executor::{now, wake_at};

pub struct Connection {
    pub machine: usize,
    pub node: usize,
    pub opened: Duration,
    pub requests: Pipe<Request>,
    /// `None` says that the server's side has closed.
    pub replies: Pipe<Option<Value>>,
    /// The channel that the server has it subscribed to.
    pub channel: Cell<Option<Vec<u8>>>,
    /// Set when the server's side closes.
    pub is_reset: Cell<bool>,
    /// Set when its server has become a replica, and new connections lead to another.
    pub is_demoted: Cell<bool>,
}

pub enum Request {
    /// The packed command, and when it was sent.
    Command(Vec<u8>, Duration),
    Ping,
    Subscribe(Vec<u8>),
    HangUp,
}

/// One direction of a connection.
pub struct Pipe<T> {
    /// Each item, and when it arrives unless something holds it back.
    items: RefCell<VecDeque<(Duration, T)>>,
    reader: Cell<Option<Waker>>,
}

impl<T> Default for Pipe<T> {
    fn default() -> Pipe<T> {
        Pipe { items: RefCell::default(), reader: Cell::new(None) }
    }
}

impl<T> Pipe<T> {
    pub fn push(&self, delay: Duration, item: T) {
        self.items.borrow_mut().push_back((now() + delay, item));
        self.reader.take().into_iter().for_each(Waker::wake);
    }

    /// The next item, if it has arrived. Otherwise the task is polled again when it may have.
    pub fn take(&self, waker: &Waker) -> Option<T> {
        let mut items = self.items.borrow_mut();
        match items.front() {
            Some((due, _)) if *due <= now() => return items.pop_front().map(|(_, item)| item),
            Some((due, _)) => wake_at(*due),
            None => self.reader.set(Some(waker.clone())),
        }
        None
    }

    /// Loses what is on its way, from a random point on.
    pub fn lose_tail(&self) {
        let mut items = self.items.borrow_mut();
        let kept = crate::dice::below(items.len() + 1);
        items.truncate(kept);
    }
}
