//! The links between machines and nodes, and the server's side of each connection.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::task::Waker;
use std::time::Duration;

use redis::Value;

use crate::dice;
use crate::executor::{NEVER, now, sleep, spawn, until, wake_all, wake_at};
use crate::history::{self, About};
use crate::node::{Node, State};
use crate::pipe::{Connection, Pipe, Request};

/// The error of a proxy that has stopped waiting for its server, which may still run the command.
pub const GAVE_UP: &str = "ERR the upstream timed out";
/// The longest after that error that the command runs.
pub const LATEST_RUN: Duration = Duration::from_millis(1000);

/// The way from one machine to one node. What a link holds back arrives when it lets go.
#[derive(Clone, Copy, Default)]
pub struct Link {
    /// The least time that one direction takes. It takes up to twice as long.
    pub delay: Duration,
    /// One message in four takes up to this much longer.
    pub jitter: Duration,
    /// How many faults hold back each direction.
    pub request_cuts: u32,
    pub reply_cuts: u32,
    /// Connections that were opened before the first moment are held back until the second.
    pub stall: (Duration, Duration),
}

/// Runs a command that is late, and may check what it does.
pub type LateRunner = Box<dyn Fn(&Network, usize, &[u8], &dyn Fn() -> Value) -> Value>;

pub struct Network {
    pub nodes: Vec<RefCell<Node>>,
    /// By machine, and then by node.
    pub links: Vec<Vec<Cell<Link>>>,
    /// Whether a connection that closes may lose what is on its way.
    pub loses_tails: Cell<bool>,
    pub run_late: LateRunner,
}

impl Link {
    fn one_way(self) -> Duration {
        let jitter = if !self.jitter.is_zero() && dice::percent(25) {
            dice::up_to(self.jitter)
        } else {
            Duration::ZERO
        };
        self.delay + dice::up_to(self.delay) + jitter
    }
}

impl Network {
    pub fn change(&self, machine: usize, node: usize, change: impl FnOnce(&mut Link)) {
        let mut link = self.links[machine][node].get();
        change(&mut link);
        self.links[machine][node].set(link);
        wake_all();
    }

    fn link(&self, connection: &Connection) -> Link {
        self.links[connection.machine][connection.node].get()
    }

    pub fn open(self: &Rc<Network>, machine: usize, node: usize) -> Rc<Connection> {
        let connection = Rc::new(Connection {
            machine,
            node,
            opened: now(),
            requests: Pipe::default(),
            replies: Pipe::default(),
            channel: Cell::new(None),
            is_reset: Cell::new(false),
            is_demoted: Cell::new(false),
        });
        let connections = &mut self.nodes[node].borrow_mut().connections;
        connections.retain(|other| other.strong_count() > 0);
        connections.push(Rc::downgrade(&connection));
        let (network, served) = (Rc::clone(self), Rc::clone(&connection));
        spawn(None, async move { network.serve(&served).await });
        connection
    }

    pub fn send(&self, connection: &Connection, request: Request) {
        if matches!(request, Request::HangUp) && self.loses_tails.get() && dice::percent(25) {
            connection.requests.lose_tail();
        }
        if !connection.is_reset.get() {
            connection.requests.push(self.link(connection).one_way(), request);
        }
    }

    /// The next reply, if it has arrived. It is `None` if the connection has closed.
    pub fn take_reply(&self, connection: &Connection, waker: &Waker) -> Option<Option<Value>> {
        let link = self.link(connection);
        self.take(connection, &connection.replies, link.reply_cuts > 0, waker)
    }

    fn take<T>(
        &self,
        connection: &Connection,
        pipe: &Pipe<T>,
        is_cut: bool,
        waker: &Waker,
    ) -> Option<T> {
        let (opened_before, end) = self.link(connection).stall;
        if connection.opened < opened_before && now() < end {
            wake_at(end);
            return None;
        }
        if is_cut { None } else { pipe.take(waker) }
    }

    /// Closes the server's side of the node's connections from `machine`, or from all machines.
    /// Some of their requests may still run.
    pub fn reset(&self, node: usize, machine: Option<usize>) {
        let connections: Vec<_> =
            self.nodes[node].borrow().connections.iter().filter_map(Weak::upgrade).collect();
        for connection in connections
            .iter()
            .filter(|connection| machine.is_none_or(|one| one == connection.machine))
        {
            if !connection.is_reset.replace(true) {
                connection.requests.lose_tail();
                connection.requests.push(Duration::ZERO, Request::HangUp);
                connection.replies.lose_tail();
                connection.replies.push(self.link(connection).one_way(), None);
            }
        }
    }

    /// Leaves the node's open connections with its old server, which is now a replica.
    pub fn demote(&self, node: usize) {
        let node = self.nodes[node].borrow();
        let connections = node.connections.iter().filter_map(Weak::upgrade);
        connections.for_each(|connection| connection.is_demoted.set(true));
    }

    /// Without a proxy, its connections end with it, and so does all that is on its way to it.
    pub fn kill(&self, node: usize) {
        self.nodes[node].borrow_mut().state = State::Dead;
        if !self.nodes[node].borrow().is_proxied {
            self.reset(node, None);
        }
    }

    async fn serve(self: &Rc<Network>, connection: &Rc<Connection>) {
        let node = &self.nodes[connection.node];
        let mut run_id = None;
        loop {
            let request = until(NEVER, |waker| {
                let Node { state, is_proxied, .. } = *node.borrow();
                let is_held = state == State::Frozen || (state == State::Dead && is_proxied);
                self.take(
                    connection,
                    &connection.requests,
                    is_held || self.link(connection).request_cuts > 0,
                    waker,
                )
            });
            let request = request.await.unwrap_or(Request::HangUp);
            let Node { state, is_proxied, run_id: present, error, .. } = *node.borrow();
            let is_demoted = connection.is_demoted.get();
            let is_gone = !is_proxied
                && !is_demoted
                && (state == State::Dead || *run_id.get_or_insert(present) != present);
            let error = error.or(is_demoted.then_some("READONLY it is a replica"));
            if let (Request::Command(packed, sent), Some(GAVE_UP)) = (&request, error)
                && !is_gone
            {
                self.run_unanswered(connection, packed.clone(), *sent);
            }
            let reply = match (request, error) {
                _ if is_gone => None,
                (Request::HangUp, _) => None,
                (_, Some(error)) => {
                    redis::parse_redis_value(format!("-{error}\r\n").as_bytes()).ok()
                }
                (Request::Command(packed, sent), _) => {
                    Some(self.execute(connection, &packed, sent))
                }
                (Request::Ping, _) => Some(Value::Okay),
                (Request::Subscribe(channel), _) => {
                    node.borrow_mut().server.subscribe(&channel);
                    connection.channel.set(Some(channel));
                    Some(Value::Okay)
                }
            };
            let is_over = reply.is_none();
            if !connection.is_reset.get() {
                connection.replies.push(self.link(connection).one_way(), reply);
            }
            if is_over {
                connection.is_reset.set(true);
                return connection
                    .channel
                    .take()
                    .iter()
                    .for_each(|channel| node.borrow_mut().server.unsubscribe(channel));
            }
        }
    }

    /// Runs a command that a proxy gave up on: at once, after others have overtaken it, or never.
    fn run_unanswered(
        self: &Rc<Network>,
        connection: &Rc<Connection>,
        packed: Vec<u8>,
        sent: Duration,
    ) {
        let (network, connection) = (Rc::clone(self), Rc::clone(connection));
        spawn(None, async move {
            sleep(dice::one_of(&[Duration::ZERO, dice::up_to(LATEST_RUN)])).await;
            let node = connection.node;
            if network.nodes[node].borrow().state == State::Up && dice::percent(80) {
                history::note(About::Traffic, "run after an error", format_args!("on node {node}"));
                network.execute(&connection, &packed, sent);
            }
        });
    }

    fn execute(&self, connection: &Connection, packed: &[u8], sent: Duration) -> Value {
        let node = &self.nodes[connection.node];
        let execute = || {
            let node = &mut *node.borrow_mut();
            if packed[2..].starts_with(b"\r\n$4\r\nINFO") {
                node.update_info();
            }
            if packed[2..].starts_with(b"\r\n$4\r\nWAIT") {
                let has_caught_up = !node.is_replica_stuck && dice::percent(95);
                node.replica =
                    has_caught_up.then(|| node.server.snapshot()).or(node.replica.take());
                return Value::Int(has_caught_up.into());
            }
            node.server.execute(node.clock.read(), packed)
        };
        let is_late = now() > sent + 2 * self.link(connection).delay;
        let reply = if is_late {
            (self.run_late)(self, connection.node, packed, &execute)
        } else {
            execute()
        };
        history::digest(packed.len() as u64);
        history::trace(
            About::Traffic,
            format_args!(
                "machine {} to node {}: {}",
                connection.machine,
                connection.node,
                Exchange(packed, &reply)
            ),
        );

        let node = &mut *node.borrow_mut();
        for (channel, number) in node.server.take_published() {
            for subscriber in node.connections.iter().filter_map(Weak::upgrade) {
                let theirs = subscriber.channel.take();
                if theirs.as_ref() == Some(&channel) && !subscriber.is_reset.get() {
                    subscriber.replies.push(
                        self.link(&subscriber).one_way(),
                        Some(Value::BulkString(number.clone())),
                    );
                }
                subscriber.channel.set(theirs);
            }
        }
        reply
    }
}

/// A script call's arguments, and its reply.
struct Exchange<'a>(&'a [u8], &'a Value);

impl std::fmt::Display for Exchange<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = redis::parse_redis_value(self.0)
            .ok()
            .and_then(|words| redis::from_redis_value::<Vec<String>>(words).ok());
        let words = words.unwrap_or_default();
        let keys = words.get(2).and_then(|count| count.parse::<usize>().ok()).unwrap_or(0);
        write!(f, "{} -> {:?}", words.get(3 + keys..).unwrap_or_default().join("|"), self.1)
    }
}
