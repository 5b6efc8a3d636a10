//! The memory server as a node that clients connect to.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};
use redis::{Parser, Value};

use super::server::Server;
use crate::clock;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::moment::Moment;
use crate::sync::lock;
use crate::transport::connection::greeting::{ConnectOptions, greet_alone};
use crate::transport::connection::link::Link;
use crate::transport::connection::progress::ConnectProgress;
use crate::transport::connection::session::Session;
use crate::transport::connection::stream::{LISTENING_STEP, Stream};
use crate::transport::pool::Dial;

/// The memory server with a clock and subscribers, which it does not have by itself.
pub(super) struct MemoryNode {
    server: Server,
    /// This has each subscription's channel, and where its messages go.
    subscribers: Vec<(Vec<u8>, Sender<Vec<u8>>)>,
    /// This is the wall clock at one moment. The server's clock runs on from there, so it never
    /// jumps.
    origin: (Duration, Moment),
}

/// Opens connections to the node. While `is_cut` is true, they all fail.
#[derive(Clone)]
pub(super) struct MemoryDialer {
    pub(super) node: Arc<Mutex<MemoryNode>>,
    pub(super) is_cut: Arc<AtomicBool>,
}

/// A connection that runs each command as it is sent, and keeps the replies until they are read.
struct Connection {
    dialer: MemoryDialer,
    replies: VecDeque<Value>,
    mailbox: (Sender<Vec<u8>>, Receiver<Vec<u8>>),
}

impl MemoryNode {
    pub(super) fn new(server: Server) -> MemoryNode {
        MemoryNode { server, subscribers: Vec::new(), origin: (clock::wall(), clock::now()) }
    }

    fn run(&mut self, words: &[&[u8]], mailbox: &Sender<Vec<u8>>) -> Value {
        let MemoryNode { server, subscribers, origin: (wall, moment) } = self;
        if let [b"SUBSCRIBE", channel] = words {
            server.subscribe(channel);
            subscribers.push((channel.to_vec(), mailbox.clone()));
            return Value::Okay;
        }
        let reply = server.command(*wall + clock::now().since(*moment), words);
        for (channel, message) in server.take_published() {
            for (subscribed, mailbox) in subscribers.iter() {
                if *subscribed == channel {
                    let _ = mailbox.send(message.clone());
                }
            }
        }
        reply
    }
}

impl MemoryDialer {
    pub(super) fn link(&self) -> Link {
        Link::over(Connection {
            dialer: self.clone(),
            replies: VecDeque::new(),
            mailbox: unbounded(),
        })
    }

    fn check(&self) -> Result<(), Fault> {
        if self.is_cut.load(SeqCst) {
            return Err(Fault::new(
                NodeErrorKind::Unreachable,
                "the store is set to be unreachable",
            ));
        }
        Ok(())
    }
}

impl Dial for MemoryDialer {
    fn dial(&self, options: &ConnectOptions, _: &ConnectProgress) -> Result<Session, Fault> {
        greet_alone(&|| self.link(), options)
    }
}

impl Stream for Connection {
    fn send(&mut self, mut packed: &[u8]) -> Result<(), Fault> {
        self.dialer.check()?;
        let mut parser = Parser::new();
        while let Ok(command) = parser.parse_value(&mut packed) {
            let words: Vec<Vec<u8>> =
                redis::from_redis_value(command).map_err(|_| Fault::protocol())?;
            let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
            self.replies.push_back(lock(&self.dialer.node).run(&words, &self.mailbox.0));
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<Value, Fault> {
        self.replies.pop_front().ok_or_else(Fault::protocol)
    }

    fn set_timeout(&mut self, _: Duration) -> Result<(), Fault> {
        Ok(())
    }

    fn listen(&mut self, _: Duration, hear: &mut dyn FnMut(&[u8]) -> bool) -> Result<(), Fault> {
        let mut message = Vec::new();
        while hear(&message) {
            message = self.mailbox.1.recv_timeout(LISTENING_STEP).unwrap_or_default();
            self.dialer.check()?;
        }
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let MemoryNode { server, subscribers, .. } = &mut *lock(&self.dialer.node);
        let ours = subscribers.extract_if(.., |(_, mailbox)| mailbox.same_channel(&self.mailbox.0));
        for (channel, _) in ours {
            server.unsubscribe(&channel);
        }
    }
}
