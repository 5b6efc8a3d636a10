//! Looking at a server, and meddling with it, from the side.

use quorumlock::testing::Server;
use redis::{Connection, FromRedisValue, InfoDict};

/// The hash of fencing counters, witnesses and papers, with no prefix.
pub const COUNTERS: &str = "__quorumlock__:fence";

const ERASE_WITNESSES: &str = "
    for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
      if string.match(field, '^%w+:(.*)') == KEYS[2] then redis.call('HDEL', KEYS[1], field) end
    end";

pub fn queue(name: &str) -> String {
    format!("__quorumlock__:queue:{name}")
}

pub fn record(name: &str) -> String {
    format!("__quorumlock__:runs:{name}")
}

pub trait Inspect {
    fn connection(&self) -> Connection;

    #[track_caller]
    fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        redis::cmd(command[0]).arg(&command[1..]).query(&mut self.connection()).unwrap()
    }

    #[track_caller]
    fn run(&self, command: &[&str]) {
        self.query::<redis::Value>(command);
    }

    fn has(&self, key: &str) -> bool {
        self.query(&["EXISTS", key])
    }

    fn get(&self, key: &str) -> Option<String> {
        self.query(&["GET", key])
    }

    fn pttl(&self, key: &str) -> i64 {
        self.query(&["PTTL", key])
    }

    /// The keys that clients have written. The hash is not one while it has only the voucher that a
    /// test server starts with.
    fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.query(&["KEYS", "*"]);
        keys.retain(|key| key != COUNTERS || self.fields() != ["new"]);
        keys.sort();
        keys
    }

    /// Whether the server has nothing but the papers that a client writes when it connects.
    fn has_only_papers(&self) -> bool {
        let papers = ["new", "new:", "origin", "stamp", "state"];
        self.keys() == [COUNTERS] && self.fields() == papers
    }

    /// The fields of the hash with no prefix.
    fn fields(&self) -> Vec<String> {
        let mut fields: Vec<String> = self.query(&["HKEYS", COUNTERS]);
        fields.sort();
        fields
    }

    /// Deletes a key and its witnesses, as if the server had never had it or it had expired.
    fn erase(&self, key: &str) {
        let script = format!("redis.call('DEL', KEYS[2]) {ERASE_WITNESSES}");
        self.run(&["EVAL", &script, "2", COUNTERS, key]);
    }

    fn erase_witnesses(&self, key: &str) {
        self.run(&["EVAL", ERASE_WITNESSES, "2", COUNTERS, key]);
    }

    fn stat(&self, name: &str) -> u64 {
        self.query::<InfoDict>(&["INFO"]).get(name).unwrap()
    }

    /// How often a command has run, in scripts too.
    fn calls(&self, command: &str) -> u64 {
        let stats: InfoDict = self.query(&["INFO", "commandstats"]);
        let line: String = stats.get(&format!("cmdstat_{command}")).unwrap_or("calls=0".into());
        line.split(['=', ',']).nth(1).unwrap().parse().unwrap()
    }

    /// Each waiter in the queue of `name`, and whether it said that it is subscribed.
    fn places(&self, name: &str) -> Vec<(String, bool)> {
        let ends: Vec<(String, f64)> =
            self.query(&["ZRANGEBYSCORE", &queue(name), "-inf", "0", "WITHSCORES"]);
        ends.into_iter().map(|(entry, score)| (entry[1..].to_owned(), score % 2.0 != 0.0)).collect()
    }

    /// Puts a waiter that never shows up in the queue of `name`, for an hour.
    fn add_place(&self, name: &str, entry: &str, ticket: u64, is_subscribed: bool) {
        let (seconds, _): (u64, u64) = self.query(&["TIME"]);
        let end = format!("-{}", 2 * 1000 * (seconds + 3600) + u64::from(is_subscribed));
        self.run(&["ZADD", &queue(name), &ticket.to_string(), entry, &end, &format!("~{entry}")]);
    }

    /// Whether any client has subscribed to its wake-ups here.
    fn is_listened_to(&self) -> bool {
        !self.query::<Vec<String>>(&["PUBSUB", "CHANNELS", "*wake*"]).is_empty()
    }

    /// Sets every fencing counter that has been used.
    fn set_counters(&self, value: &str) {
        let fields: Vec<String> = self.query(&["HKEYS", COUNTERS]);
        for field in fields.iter().filter(|field| field.parse::<u32>().is_ok()) {
            self.run(&["HSET", COUNTERS, field, value]);
        }
    }
}

impl Inspect for Server {
    fn connection(&self) -> Connection {
        self.url().connection()
    }
}

impl Inspect for String {
    fn connection(&self) -> Connection {
        let connection = redis::Client::open(self.as_str()).unwrap().get_connection().unwrap();
        connection.set_read_timeout(Some(super::AMPLE)).unwrap();
        connection
    }
}
