//! Runs a node's listener, which passes wake-ups on to the callers that wait for a lock.
//!
//! Many clients never wait, so a listener gets its thread only when it is first needed.
//!
//! | state | where the listener runs | what ends the state |
//! |---|---|---|
//! | not needed yet | On the timer's thread, with a [`ThreadStarter`] in place of a connection | It wants to subscribe, and the system grants a thread. |
//! | started | On its own thread, with a [`Subscription`] | The client closes. |

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use crossbeam_channel::Receiver;
use redis::Value;

use super::blocking::block_on;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::protocol::node::listener::{Subscriber, listen};
use crate::protocol::quorum::Quorum;
use crate::transport::pool::Connection;

/// Calls `start_thread` when the node's listener first wants to subscribe. It never blocks, and it
/// returns once that thread has started or the client has closed.
pub(super) async fn start_when_needed(
    quorum: &Quorum,
    node: usize,
    start_thread: impl Fn() -> io::Result<()>,
) {
    let has_started = &Cell::new(false);
    let mut listener = pin!(listen(quorum, node, ThreadStarter { start_thread, has_started }));
    poll_fn(|context| match listener.as_mut().poll(context) {
        Poll::Pending if !has_started.get() => Poll::Pending,
        _ => Poll::Ready(()),
    })
    .await
}

/// Runs the node's listener on this thread until the client closes.
pub(super) fn run(quorum: &Quorum, node: usize, connection: Connection, closed: &Receiver<()>) {
    block_on(listen(quorum, node, Subscription { connection, closed, was_cut_off: false }));
}

/// Starts a thread when it is asked to subscribe. This leaves it to the protocol to say when a
/// listener is needed, and a refused thread is logged and retried like any failed subscription.
struct ThreadStarter<'a, F> {
    start_thread: F,
    has_started: &'a Cell<bool>,
}

impl<F: Fn() -> io::Result<()>> Subscriber for ThreadStarter<'_, F> {
    async fn subscribe(&mut self, _: &[u8]) -> Result<Option<String>, Fault> {
        (self.start_thread)().map_err(Fault::no_thread)?;
        self.has_started.set(true);
        // The new thread has taken over, so this copy of the listener must do nothing more.
        pending().await
    }

    /// This is never reached, because `subscribe` never succeeds.
    async fn relay(&mut self, _: impl FnMut(&[u8]) -> bool) -> Result<(), Fault> {
        pending().await
    }
}

/// A listener's connection, on the listener's own thread.
struct Subscription<'a> {
    connection: Connection,
    closed: &'a Receiver<()>,
    /// This is true if the connection broke on the last `SUBSCRIBE`, just after a good handshake.
    was_cut_off: bool,
}

impl Subscriber for Subscription<'_> {
    async fn subscribe(&mut self, channel: &[u8]) -> Result<Option<String>, Fault> {
        let was_cut_off = std::mem::take(&mut self.was_cut_off);
        let session = self.connection.open(self.closed, Duration::ZERO)?;
        let Err(fault) = session.link.query::<Value>(redis::cmd("SUBSCRIBE").arg(channel)) else {
            return Ok(session.greeting.run_id().map(str::to_owned));
        };
        self.was_cut_off = session.link.broken;
        self.connection.close();
        // Some proxies refuse a command by hanging up, so twice in a row counts as a refusal.
        if was_cut_off && self.was_cut_off {
            return Err(Fault::new(NodeErrorKind::Unsuitable, fault.to_string()));
        }
        Err(fault)
    }

    async fn relay(&mut self, mut hear: impl FnMut(&[u8]) -> bool) -> Result<(), Fault> {
        let timeout = self.connection.options().node_timeout;
        let ended = self.connection.link()?.stream.listen(timeout, &mut hear);
        self.connection.close();
        ended
    }
}
