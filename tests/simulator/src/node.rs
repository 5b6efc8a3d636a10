//! One simulated server: the memory server, and all that can go wrong with it.

use std::rc::Weak;
use std::time::Duration;

use redis::Value;

use crate::clocks::Clock;
use crate::executor::now;
use crate::format::call::{About, Call};
use crate::format::holder;
use crate::format::keys::Keys;
use crate::format::reply::{Contents, Rejection, Reply};
use crate::pipe::Connection;
use crate::server::{Server, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Up,
    Frozen,
    Dead,
}

pub struct Node {
    pub server: Server,
    pub clock: Clock,
    pub state: State,
    /// Its clients' connections outlive it, and hold their requests until it is back.
    pub is_proxied: bool,
    pub tells_info: bool,
    /// What it replies to everything. It runs nothing then, unless that is [`GAVE_UP`](crate::network::GAVE_UP).
    pub error: Option<&'static str>,
    pub run_id: u64,
    /// For how long it had been running when the run began, and when it last restarted.
    pub started: Result<Duration, Duration>,
    /// When it last lost data.
    pub wiped: Option<Duration>,
    pub connections: Vec<Weak<Connection>>,
}

impl Node {
    pub fn new(clock: Clock, uptime: Duration) -> Node {
        Node {
            server: Server::new().expect("Lua starts"),
            clock,
            state: State::Up,
            is_proxied: false,
            tells_info: true,
            error: None,
            run_id: fastrand::u64(..),
            started: Ok(uptime),
            wiped: None,
            connections: Vec::new(),
        }
    }

    /// Its uptime as `INFO` gives it: from the start of the second in which it started.
    pub fn uptime(&self) -> Duration {
        let uptime = self.started.map_or_else(|at| now() - at, |before| before + now());
        uptime + Duration::from_nanos((self.clock.read() - uptime).subsec_nanos().into())
    }

    /// Starts it again with `data`.
    pub fn restart(&mut self, data: Snapshot) {
        self.server.restart(data);
        (self.state, self.run_id, self.started) = (State::Up, fastrand::u64(..), Err(now()));
        self.connections
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|connection| drop(connection.channel.take()));
    }

    /// Runs a command from the side, whatever state it is in.
    pub fn command(&mut self, words: &[&str]) -> Value {
        let words: Vec<_> = words.iter().map(|word| word.as_bytes()).collect();
        self.server.command(self.clock.read(), &words)
    }

    /// Runs a call of the script from the side.
    pub fn run(&mut self, call: &Call) -> Option<Reply> {
        let time = self.clock.read();
        match call.read(self.server.execute(time, &call.by_digest())) {
            Err(Rejection::NoScript) => {
                call.read(self.server.execute(time, &call.with_source())).ok()
            }
            reply => reply.ok(),
        }
    }

    pub fn keys(&mut self) -> Vec<String> {
        redis::from_redis_value(self.command(&["KEYS", "*"])).expect("keys are text")
    }

    /// How old its stamp is, if it has one.
    pub fn stamp_age(&mut self, keys: &Keys) -> Option<Duration> {
        let since = self.run(&Call::new(keys, About::StampAndTime(None), &[]))?.stamp?.since()?;
        Some(self.clock.read().saturating_sub(since))
    }

    /// The ids that have `name` here.
    pub fn holders(&mut self, keys: &Keys, name: &str) -> Vec<uuid::Uuid> {
        self.values(keys, name).iter().map(|value| value.id).collect()
    }

    /// What the holders of `name` have written here.
    pub fn values(&mut self, keys: &Keys, name: &str) -> Vec<holder::Value> {
        let call = Call::inspect(keys, &[keys.lock(name.as_bytes()).expect("the name is good")]);
        let Contents { key, shares, .. } =
            self.run(&call).and_then(|reply| reply.contents().ok()?.pop()).unwrap_or_default();
        let values =
            key.map(|key| key.value).into_iter().chain(shares.into_iter().map(|(value, _)| value));
        values.filter_map(|value| holder::Value::parse(&value)).collect()
    }
}
