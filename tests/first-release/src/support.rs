//! What the tests share that belongs to neither release.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use quorumlock::testing::{Server, Servers};
use redis::FromRedisValue;

/// Longer than anything should take.
pub const AMPLE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const PREFIX: &str = "locks:";
pub const PERMITS: usize = 2;

/// A way to hold a name. The reentrant mutex has another type of guard, and tests of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Mutex,
    /// The name and its [`second_name`].
    Names,
    Write,
    Read,
    /// One of [`PERMITS`].
    Permit,
}

pub const KINDS: [Kind; 5] = [Kind::Mutex, Kind::Names, Kind::Write, Kind::Read, Kind::Permit];

/// Each kind, with a name of its own.
pub fn named_kinds() -> [(Kind, String); 5] {
    KINDS.map(|kind| (kind, format!("{kind:?}")))
}

pub fn second_name(name: &str) -> String {
    format!("{name}, second")
}

pub fn start() -> Servers {
    Servers::start(3).unwrap()
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < AMPLE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// The result of a thread that should end soon.
#[track_caller]
pub fn joined<T>(thread: JoinHandle<T>) -> T {
    eventually("the thread ends", || thread.is_finished());
    thread.join().unwrap()
}

#[track_caller]
pub fn mentions(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not mention {part:?}");
}

#[track_caller]
pub fn query<T: FromRedisValue>(server: &Server, command: &[&str]) -> T {
    let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    connection.set_read_timeout(Some(AMPLE)).unwrap();
    redis::cmd(command[0]).arg(&command[1..]).query(&mut connection).unwrap()
}

/// Waits until each server has the lock. A call returns before its slowest nodes have answered.
#[track_caller]
pub fn held_on(servers: &[Server], name: &str) {
    let has = |server| query::<bool>(server, &["EXISTS", &format!("{PREFIX}{name}")]);
    eventually("each server has the lock", || servers.iter().all(has));
}

/// Sets every fencing counter in use an hour past `token`, and returns that value.
///
/// Until then tokens follow the clock, and would rise even if the releases shared no counter.
pub fn advance_counters(servers: &[Server], token: u64) -> u64 {
    let (key, ahead) = (format!("{PREFIX}__quorumlock__:fence"), token + HOUR.as_micros() as u64);
    let fields = servers.iter().flat_map(|server| query::<Vec<String>>(server, &["HKEYS", &key]));
    let fields: Vec<_> = fields.filter(|field| field.parse::<u16>().is_ok()).collect();
    assert!(!fields.is_empty(), "{key} has no counter");
    for server in servers {
        for field in &fields {
            query::<()>(server, &["HSET", &key, field, &ahead.to_string()]);
        }
    }
    ahead
}
