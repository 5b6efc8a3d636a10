//! All that a server stores, in a form that can be compared and copied.

use std::collections::BTreeMap;
use std::time::Duration;

use redis::{FromRedisValue, Value};

use super::dialect::Dialect;
use crate::memory::server::Server;

/// Lists a real server's keys, and then its time.
///
/// Redis 6.2 has no `PEXPIRETIME`, so there the script adds a key's `PTTL` to the time, and repeats
/// that until it has read both in one millisecond. A `PTTL` of 0 may hide an earlier expiry, so the
/// script then waits until that key has surely expired.
pub(super) const DUMP: &str = "
    local function now()
      local time = redis.call('TIME')
      return time[1] * 1000 + math.floor(time[2] / 1000)
    end
    local function expiry(key)
      local told = redis.pcall('PEXPIRETIME', key)
      if type(told) == 'number' then return told end
      local start, life
      repeat start, life = now(), redis.call('PTTL', key) until now() == start
      while life == 0 and now() == start do end
      return life < 0 and life or start + life
    end
    local keys = {}
    for i, key in ipairs(redis.call('KEYS', '*')) do
      local kind = redis.call('TYPE', key).ok
      local data = kind == 'string' and { '', redis.call('GET', key) }
        or kind == 'hash' and redis.call('HGETALL', key)
        or redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
      keys[i] = { key, kind, expiry(key), data }
    end
    return { keys, redis.call('TIME') }";

/// Bytes that print as text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Printable(pub(super) Vec<u8>);

impl std::fmt::Debug for Printable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

impl FromRedisValue for Printable {
    fn from_redis_value(value: Value) -> Result<Printable, redis::ParsingError> {
        Vec::from_redis_value(value).map(Printable)
    }
}

/// One key's type, expiry and value.
#[derive(Debug, PartialEq)]
struct Entry {
    kind: String,
    /// This is in ms since 1970, or -1 if the key never expires.
    expiry: i64,
    /// This has fields and values, or members and scores. A string has one field, with an empty
    /// name.
    data: BTreeMap<Printable, Printable>,
}

/// Every key of one server.
#[derive(Debug, PartialEq)]
pub(super) struct Contents(BTreeMap<Printable, Entry>);

pub(super) fn read<T: FromRedisValue>(value: Value) -> T {
    redis::from_redis_value(value).unwrap()
}

pub(super) fn time(reply: Value) -> Duration {
    let (seconds, micros) = read(reply);
    Duration::from_secs(seconds) + Duration::from_micros(micros)
}

impl Contents {
    /// Reads the reply to [`DUMP`]. Every key that is missing had expired by the time returned.
    pub(super) fn of_real(dump: Value) -> (Contents, Duration) {
        let (keys, ended): (Vec<Value>, Value) = read(dump);
        let entry = |key| {
            let (key, kind, expiry, data) = read(key);
            (key, Entry { kind, expiry, data })
        };
        (Contents(keys.into_iter().map(entry).collect()), time(ended))
    }

    pub(super) fn of_memory(server: &mut Server, now: Duration) -> Contents {
        let mut ask = |words: &[&[u8]]| server.command(now, words);
        let keys: Vec<Printable> = read(ask(&[b"KEYS", b"*"]));
        let entry = |key: Printable| {
            let kind: String = read(ask(&[b"TYPE", &key.0]));
            let left: i64 = read(ask(&[b"PTTL", &key.0]));
            let data = match kind.as_str() {
                "string" => [(Printable(Vec::new()), read(ask(&[b"GET", &key.0])))].into(),
                "hash" => read::<(u64, _)>(ask(&[b"HSCAN", &key.0, b"0", b"COUNT", b"1000000"])).1,
                _ => read(ask(&[b"ZRANGE", &key.0, b"0", b"-1", b"WITHSCORES"])),
            };
            let expiry = if left < 0 { left } else { now.as_millis() as i64 + left };
            (key, Entry { kind, expiry, data })
        };
        Contents(keys.into_iter().map(entry).collect())
    }

    pub(super) fn live_at(mut self, time: Duration) -> Contents {
        self.0.retain(|_, entry| entry.expiry < 0 || entry.expiry >= time.as_millis() as i64);
        self
    }

    pub(super) fn with_common_scores(mut self, dialect: Dialect) -> Contents {
        let sets = self.0.values_mut().filter(|entry| entry.kind == "zset");
        for Printable(score) in sets.flat_map(|entry| entry.data.values_mut()) {
            *score = dialect.score(std::mem::take(score));
        }
        self
    }

    /// Makes the memory server store this and nothing else.
    pub(super) fn copy_to(&self, server: &mut Server) {
        // The commands run at time 0, so that `PEXPIRE` can be given the expiry itself.
        let mut tell = |words: &[&[u8]]| server.command(Duration::ZERO, words);
        tell(&[b"FLUSHALL"]);
        for (Printable(key), entry) in &self.0 {
            for (Printable(name), Printable(value)) in &entry.data {
                match entry.kind.as_str() {
                    "string" => tell(&[b"SET", key, value]),
                    "hash" => tell(&[b"HSET", key, name, value]),
                    _ => tell(&[b"ZADD", key, value, name]),
                };
            }
            if entry.expiry >= 0 {
                tell(&[b"PEXPIRE", key, entry.expiry.to_string().as_bytes()]);
            }
        }
    }
}
