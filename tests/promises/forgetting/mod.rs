//! Servers that forget one key or everything, and clients whose lists of servers differ.

mod clocks;
mod demanding;
mod eviction;
mod front;
mod healing;
mod init;
mod lists;
mod quarantine;

use std::time::Duration;

use quorumlock::testing::Server;
use quorumlock::{Client, ClientBuilder, Error, LockGuard, Run};

use crate::support::*;

const QUARANTINE: Duration = Duration::from_secs(3);

/// It is lazy, so that a call meets the quarantine that connecting would wait out.
fn builder(servers: &[Server]) -> ClientBuilder {
    builder_at(servers.iter().map(Server::url))
}

fn builder_at(urls: impl IntoIterator<Item = String>) -> ClientBuilder {
    patient(urls).quarantine(QUARANTINE).lazy(true).wait_out_quarantine(false)
}

fn client(servers: &[Server]) -> Client {
    builder(servers).connect().unwrap()
}

/// Takes a lock and never renews or releases it, as a holder that dies.
fn abandon(client: &Client, name: &str, lease: Duration) {
    client.mutex(name).lease(lease).try_lock().unwrap().into_string().unwrap();
}

#[track_caller]
fn is_in_quarantine(client: &Client) -> bool {
    match client.mutex("free").try_lock() {
        Ok(_) => false,
        Err(error) if error.resumes_in().is_some() => true,
        Err(error) => panic!("{error}"),
    }
}

/// Waits until the server has been given all that the other nodes have.
#[track_caller]
fn filled(server: &Server) {
    eventually("the node is filled", || is_filled(server));
}

pub fn is_filled(server: &Server) -> bool {
    let state: Option<String> = server.query(&["HGET", COUNTERS, "state"]);
    state.is_some_and(|state| state.ends_with(" filled"))
}

/// One holder of each kind of lock, with a lease that is too long for a renewal to come by itself.
struct Holders {
    guards: Vec<LockGuard>,
    run: Run,
}

impl Holders {
    const KEYS: [&str; 6] = ["mutex", "a", "b", "read", "permits", "running"];

    fn new(client: &Client, lease: Duration) -> Holders {
        let guards = [
            client.mutex("mutex").lease(lease).try_lock(),
            client.mutex_all(["a", "b"]).lease(lease).try_lock(),
            client.semaphore("permits", 2).lease(lease).try_lock(),
            client.semaphore("permits", 2).lease(lease).try_lock(),
            client.rwlock("read").lease(lease).try_read(),
            client.rwlock("read").lease(lease).try_read(),
        ];
        let run = client.once("running").lease(lease).try_begin().unwrap().unwrap();
        Holders { guards: guards.map(Result::unwrap).into(), run }
    }

    /// The errors of a rival that asks for each lock.
    #[track_caller]
    fn refusals(rival: &Client) -> [Error; 6] {
        [
            rival.mutex("mutex").try_lock().unwrap_err(),
            rival.mutex_all(["b", "c"]).try_lock().unwrap_err(),
            rival.semaphore("permits", 2).try_lock().unwrap_err(),
            rival.mutex("permits").try_lock().unwrap_err(),
            rival.rwlock("read").try_write().unwrap_err(),
            rival.mutex("running").try_lock().unwrap_err(),
        ]
    }

    #[track_caller]
    fn are_in_the_way_of(rival: &Client) {
        Holders::refusals(rival).iter().for_each(|error| assert!(error.is_busy(), "{error}"));
    }

    /// Checks that the rival gets none of the locks, during a quarantine or after it.
    #[track_caller]
    fn outlast_the_quarantine_of(rival: &Client) {
        eventually("the quarantine ends", || {
            Holders::refusals(rival);
            !is_in_quarantine(rival)
        });
        Holders::are_in_the_way_of(rival);
    }

    /// Checks that every holder goes on, and that the rival can have each lock once it is released.
    #[track_caller]
    fn finish_before(self, rival: &Client) {
        for guard in self.guards {
            guard.verify().unwrap();
            guard.release().unwrap();
        }
        self.run.succeed().unwrap();
        rival.mutex_all(Holders::KEYS).try_lock_for(AMPLE).unwrap().release().unwrap();
        assert!(rival.once("running").try_begin().unwrap().is_none());
    }
}

/// Leaves what no running process looks after: a lock under `min_hold`, and the record of a success.
fn leave_the_unattended(client: &Client) {
    client.mutex("kept").min_hold(HOUR).try_lock().unwrap().release().unwrap();
    client.once("done").keep(HOUR).try_begin().unwrap().unwrap().succeed().unwrap();
}

#[track_caller]
fn finds_the_unattended(rival: &Client) {
    assert!(rival.mutex("kept").try_lock().unwrap_err().is_busy());
    assert!(rival.once("done").try_begin().unwrap().is_none());
}

/// Uses the server as a cache with little memory, until it has evicted what `is_gone` looks for.
fn evict(server: &Server, policy: &str, is_gone: impl Fn() -> bool) {
    let (mut connection, value) = (server.connection(), "x".repeat(2000));
    let limit = |bytes: u64| server.run(&["CONFIG", "SET", "maxmemory", &bytes.to_string()]);
    server.run(&["CONFIG", "SET", "maxmemory-policy", policy]);
    limit(server.stat("used_memory") + 300_000);
    eventually("the keys are evicted", || {
        for _ in 0..500 {
            let key = format!("cache:{}", fastrand::u64(..));
            let _ = redis::cmd("SETEX").arg(key).arg(3600).arg(&value).exec(&mut connection);
        }
        is_gone()
    });
    limit(1 << 30);
}

/// `KEYS` does not count as a use of a key, which would keep it from being evicted.
fn has_only(server: &Server, key: &str) -> bool {
    server.keys().iter().all(|other| other == key || other.starts_with("cache:"))
}
