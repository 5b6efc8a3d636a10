//! Gives a lane its queue and its connection. A lane has a thread to itself, so the methods here
//! simply block, and their futures are ready when they are first polled.

use std::time::Duration;

use crossbeam_channel::Receiver;
use redis::Value;

use super::spin;
use crate::format::fault::Fault;
use crate::format::greeting::Greeting;
use crate::moment::Moment;
use crate::protocol::node::io::LaneIo;
use crate::protocol::vote::request::Message;
use crate::transport::pool::Connection;

/// After a lane has seen several callers at work, it expects them for this many more batches.
const CROWD_MEMORY: u8 = 8;

pub(super) struct LaneEnds<'a> {
    inbox: Receiver<Message>,
    connection: Connection,
    closed: &'a Receiver<()>,
    /// The number of batches since the last one that showed several callers at work.
    since_crowd: u8,
}

impl<'a> LaneEnds<'a> {
    pub(super) fn new(
        inbox: Receiver<Message>,
        connection: Connection,
        closed: &'a Receiver<()>,
    ) -> LaneEnds<'a> {
        LaneEnds { inbox, connection, closed, since_crowd: CROWD_MEMORY }
    }
}

impl LaneIo for LaneEnds<'_> {
    async fn wait(&mut self, deadline: Moment, last_batch: usize) -> Option<Message> {
        // One caller can have only a release and its next acquire waiting, so more means a crowd.
        self.since_crowd = if last_batch > 2 { 0 } else { self.since_crowd.saturating_add(1) };
        let message =
            spin::before(|| !self.inbox.is_empty(), || spin::receive(&self.inbox, deadline))?;
        // Yielding lets other callers add to this batch. A lone caller would only be delayed by it.
        if self.since_crowd < CROWD_MEMORY {
            spin::give_way();
        }
        Some(message)
    }

    fn take(&mut self) -> Option<Message> {
        self.inbox.try_recv().ok()
    }

    async fn connect(&mut self, grace: Duration) -> Result<Option<Greeting>, Fault> {
        let session = self.connection.open(self.closed, grace)?;
        Ok(std::mem::take(&mut session.is_new).then(|| session.greeting.clone()))
    }

    fn send(&mut self, packed: &[u8]) -> Result<(), Fault> {
        self.connection.link()?.send(packed)
    }

    async fn receive(&mut self) -> Result<Value, Fault> {
        self.connection.link()?.receive()
    }

    fn hang_up(&mut self) {
        self.connection.close();
    }
}
