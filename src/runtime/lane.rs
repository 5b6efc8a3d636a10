//! Gives a lane its queue and its connection. A lane has a thread to itself, so the methods here
//! simply block, and their futures are ready when they are first polled.

use std::time::Duration;

use crossbeam_channel::{Receiver, never, select_biased};
use redis::Value;

use super::yielding::Yielding;
use crate::clock;
use crate::format::fault::Fault;
use crate::format::greeting::Greeting;
use crate::moment::Moment;
use crate::protocol::node::io::LaneIo;
use crate::protocol::vote::request::Message;
use crate::transport::pool::Connection;

/// A lane's queue and connection in a real process.
pub(super) struct SystemLaneIo<'a> {
    inbox: Receiver<Message>,
    connection: Connection,
    closed: &'a Receiver<()>,
    yielding: Yielding,
}

impl<'a> SystemLaneIo<'a> {
    pub(super) fn new(
        inbox: Receiver<Message>,
        connection: Connection,
        closed: &'a Receiver<()>,
    ) -> SystemLaneIo<'a> {
        SystemLaneIo { inbox, connection, closed, yielding: Yielding::new() }
    }
}

impl LaneIo for SystemLaneIo<'_> {
    async fn wait(&mut self, deadline: Moment, last_batch: usize) -> Option<Message> {
        let inbox = &self.inbox;
        self.yielding.around(last_batch, || !inbox.is_empty(), || receive(inbox, deadline))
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

/// Returns the next message, if one comes before `deadline`. It avoids a plain `recv`, which would
/// yield several times even on a busy machine.
fn receive(inbox: &Receiver<Message>, deadline: Moment) -> Option<Message> {
    let timeout = if deadline == Moment::NEVER { Duration::MAX } else { clock::until(deadline) };
    // The macro turns a single arm into a plain `recv`, so it is given a second that never fires.
    let nothing = never::<()>();
    select_biased! {
        recv(inbox) -> message => message.ok(),
        recv(nothing) -> _ => None,
        default(timeout) => None,
    }
}
