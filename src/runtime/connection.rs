//! One node's pooled connection, as a lane, a listener or a survey uses it. Each call blocks its
//! thread, so the futures here are ready when they are first polled.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use redis::Value;

use super::spin;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::greeting::Greeting;
use crate::moment::Moment;
use crate::protocol::node::ends::Ends;
use crate::protocol::node::listener::Subscriber;
use crate::protocol::vote::request::Message;
use crate::transport::connection::greeting::Options;
use crate::transport::connection::session::Session;
use crate::transport::pool::{CheckedOut, Dial, Pool};

/// For how many batches a lane expects several callers after it has seen them.
const CROWD_MEMORY: u8 = 8;

pub(super) struct Connection<'a> {
    node: &'a Arc<dyn Dial>,
    options: &'a Arc<Options>,
    /// It is ready once the client has closed.
    closed: &'a Receiver<()>,
    checked_out: Option<CheckedOut>,
    /// It has a thread, so it is made when it is first needed.
    pool: Option<Pool>,
}

impl<'a> Connection<'a> {
    pub(super) fn new(
        node: &'a Arc<dyn Dial>,
        options: &'a Arc<Options>,
        closed: &'a Receiver<()>,
    ) -> Connection<'a> {
        Connection { node, options, closed, checked_out: None, pool: None }
    }

    /// Takes the session from the pool, which checks it or makes a new one.
    pub(super) fn open(&mut self, grace: Duration) -> Result<&mut Session, Fault> {
        self.checked_out = None;
        let pool = match &mut self.pool {
            Some(pool) => pool,
            none => none.insert(Pool::new(Arc::clone(self.node), Arc::clone(self.options))?),
        };
        self.checked_out.insert(pool.check_out(self.closed, grace)?).session()
    }

    fn session(&mut self) -> Result<&mut Session, Fault> {
        self.checked_out.as_mut().ok_or_else(Fault::closed)?.session()
    }

    fn discard(&mut self) {
        let _ = self.session().map(|session| session.link.broken = true);
        self.checked_out = None;
    }
}

pub(super) struct Subscription<'a> {
    connection: Connection<'a>,
    /// Whether the last `SUBSCRIBE` got no reply, on a connection that had just been greeted.
    was_cut_off: bool,
}

impl<'a> Subscription<'a> {
    pub(super) fn new(connection: Connection<'a>) -> Subscription<'a> {
        Subscription { connection, was_cut_off: false }
    }
}

impl Subscriber for Subscription<'_> {
    async fn subscribe(&mut self, channel: &[u8]) -> Result<Option<String>, Fault> {
        let was_cut_off = std::mem::take(&mut self.was_cut_off);
        let subscribed = self.connection.open(Duration::ZERO).and_then(|session| {
            let reply = session.link.query::<Value>(redis::cmd("SUBSCRIBE").arg(channel));
            self.was_cut_off = session.link.broken;
            match reply {
                Ok(_) => Ok(session.greeting.run_id().map(str::to_owned)),
                // Twice in a row is no chance, but a proxy's way to refuse the command.
                Err(fault) if was_cut_off && self.was_cut_off => {
                    Err(Fault::new(NodeErrorKind::Unsuitable, fault.to_string()))
                }
                Err(fault) => Err(fault),
            }
        });
        subscribed.inspect_err(|_| self.connection.discard())
    }

    async fn relay(&mut self, mut hear: impl FnMut(&[u8]) -> bool) -> Result<(), Fault> {
        let timeout = self.connection.options.node_timeout;
        let ended = self.connection.session()?.link.stream.listen(timeout, &mut hear);
        self.connection.discard();
        ended
    }
}

pub(super) struct LaneEnds<'a> {
    inbox: Receiver<Message>,
    connection: Connection<'a>,
    /// How many batches have gone since one that showed several callers at work.
    since_crowd: u8,
}

impl<'a> LaneEnds<'a> {
    pub(super) fn new(inbox: Receiver<Message>, connection: Connection<'a>) -> LaneEnds<'a> {
        LaneEnds { inbox, connection, since_crowd: CROWD_MEMORY }
    }
}

impl Ends for LaneEnds<'_> {
    async fn wait(&mut self, deadline: Moment, last_batch: usize) -> Option<Message> {
        // One caller can have a release and its next acquire waiting, and no more.
        self.since_crowd = if last_batch > 2 { 0 } else { self.since_crowd.saturating_add(1) };
        let message =
            spin::before(|| !self.inbox.is_empty(), || spin::receive(&self.inbox, deadline))?;
        // Callers that are ready to run get to join the batch. A lone caller would only be delayed.
        if self.since_crowd < CROWD_MEMORY {
            spin::give_way();
        }
        Some(message)
    }

    fn take(&mut self) -> Option<Message> {
        self.inbox.try_recv().ok()
    }

    async fn connect(&mut self, grace: Duration) -> Result<Option<Greeting>, Fault> {
        let session = self.connection.open(grace)?;
        Ok(std::mem::take(&mut session.is_new).then(|| session.greeting.clone()))
    }

    fn send(&mut self, packed: &[u8]) -> Result<(), Fault> {
        self.connection.session()?.link.send(packed)
    }

    async fn receive(&mut self) -> Result<Value, Fault> {
        self.connection.session()?.link.receive()
    }

    fn hang_up(&mut self) {
        self.connection.discard();
    }
}
