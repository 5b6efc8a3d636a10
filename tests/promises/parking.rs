//! A release runs the next waiter's parked acquire.

use std::thread::{self, JoinHandle};

use quorumlock::testing::{Server, Servers};
use quorumlock::{CancelToken, Client, Error, LockGuard};

use crate::support::*;

fn wait(client: &Client, cancel: &CancelToken) -> JoinHandle<Result<LockGuard, Error>> {
    let mutex = client.mutex("job").lease(HOUR).cancel_on(cancel);
    thread::spawn(move || mutex.lock())
}

/// Makes the server keep a parked acquire for as long as the test needs, if it has one.
fn pin(server: &Server) -> bool {
    let keys: Vec<String> = server.query(&["KEYS", "__quorumlock__:park:*"]);
    keys.iter().any(|key| server.query(&["PEXPIRE", key, "3600000"]))
}

/// A client that has waited before, and so parks.
fn regular(servers: &Servers, urls: Vec<String>) -> Client {
    let client = patient(urls).connect().unwrap();
    let holder = connect(servers).mutex("job").lock().unwrap();
    let waiting = wait(&client, &CancelToken::new());
    subscribed(servers, "job", 1);
    assert!(!servers.iter().any(pin), "a first wait in a line that stands still is not parked");
    drop(holder);
    drop(joined(waiting));
    free_on(servers, "job");
    client
}

#[test]
fn a_waiter_gets_the_lock_although_no_request_of_its_own_follows_the_release() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let (client, other) = (regular(&servers, vec![link.url()]), connect(&servers));
    let mut last = 0;
    // A refresh that comes between parks the acquire anew, and so spoils that try.
    eventually("a release is the only script that the hand-off takes", || {
        let holder = other.mutex("job").lock().unwrap();
        let waiting = wait(&client, &CancelToken::new());
        eventually("the acquire is parked", || pin(&servers[0]));
        // The holder's token then lies above the proposal that was parked.
        servers[0].set_counters(&(holder.fencing_token() + 1_000_000_000).to_string());
        let (before, least) = (servers[0].calls("evalsha"), holder.fencing_token() + 1_000_000_000);
        drop(holder);
        let guard = joined(waiting).unwrap();
        let scripts = servers[0].calls("evalsha") - before;
        assert!(guard.fencing_token() > least.max(last));
        assert!(servers[0].get("job").unwrap().contains(&guard.id()));
        assert!(guard.remaining() < ms(servers[0].pttl("job") as u64));
        last = guard.fencing_token();
        scripts == 1
    });
    assert_eq!(servers[0].keys(), [COUNTERS]);
}

#[test]
fn a_waiter_that_gives_up_takes_its_parked_acquire_with_it() {
    let servers = start(3);
    let (client, cancel) = (regular(&servers, servers.urls()), CancelToken::new());
    let holder = connect(&servers).mutex("job").lock().unwrap();
    held_on(&servers, "job");
    let waiting = wait(&client, &cancel);
    servers.iter().for_each(|server| eventually("the acquire is parked", || pin(server)));
    cancel.cancel();
    assert!(joined(waiting).unwrap_err().is_cancelled());
    drop(holder);
    eventually("nothing is left", || servers.iter().all(|server| server.keys() == [COUNTERS]));
}

#[test]
fn a_parked_waiter_that_nobody_hears_for_is_passed_over() {
    let servers = start(1);
    let holder = connect(&servers).mutex("job").lock().unwrap();
    let dead = format!("{:032}:1", 7);
    servers[0].add_place("job", &format!("{dead} exclusive 1 gone"), 1, true);
    let stamp: String = servers[0].query(&["HGET", COUNTERS, "stamp"]);
    let parked = format!("0 3600000 5 7 0 {} 0 00000000 ql1 {:032} 0 1 gone", &stamp[..32], 8);
    servers[0].run(&["SET", &format!("__quorumlock__:park:{dead}"), &parked]);
    holder.release().unwrap();
    assert!(!servers[0].fields().contains(&"held:job".into()));
    assert_eq!(servers[0].keys(), [COUNTERS]);
}

#[test]
fn a_grant_has_the_next_waiter_park() {
    let servers = start(1);
    let holder = connect(&servers).mutex("job").lock().unwrap();
    let [first, second] = [1, 2].map(|count| {
        let waiting = wait(&connect(&servers), &CancelToken::new());
        subscribed(&servers, "job", count);
        waiting
    });
    let before = servers[0].calls("set");
    drop(holder);
    let guard = joined(first).unwrap();
    eventually("a lock and an acquire are stored", || servers[0].calls("set") >= before + 2);
    drop(guard);
    joined(second).unwrap().release().unwrap();
}
