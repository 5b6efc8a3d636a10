//! A distant node is sent the next batch before it has answered the last.

use std::thread::{self, JoinHandle};

use quorumlock::testing::{Relay, Server};
use quorumlock::{Client, ClientBuilder, Error, LockGuard, NodeErrorKind};

use crate::support::*;

type Attempt = JoinHandle<Result<LockGuard, Error>>;

/// A client that has learned that `server` is 100 ms away. `near` are its other nodes.
fn far_from(
    server: &Server,
    near: &[Server],
    builder: fn(Vec<String>) -> ClientBuilder,
) -> (Client, Relay) {
    let link = server.relay().unwrap();
    link.delay(ms(100));
    let urls = near.iter().map(Server::url).chain([link.url()]).collect();
    let (client, calls) = (builder(urls).connect().unwrap(), server.calls("evalsha"));
    eventually("the link has had many replies", || {
        let _ = client.mutex("ok-warm").try_lock();
        server.calls("evalsha") > calls + 24
    });
    voting(&client, std::slice::from_ref(server));
    (client, link)
}

/// Attempts on two names, whose requests are both held back on the one link to `server`.
fn both_on_their_way(
    server: &Server,
    builder: fn(Vec<String>) -> ClientBuilder,
    names: [&str; 2],
) -> (Relay, [Attempt; 2]) {
    // The second must be asked for within a round trip of the first, which a busy machine can miss.
    for _ in 0..5 {
        let (client, link) = far_from(server, &[], builder);
        link.stall();
        let attempt = |name: &str| {
            let mutex = client.mutex(name).lease(HOUR);
            thread::spawn(move || mutex.try_lock())
        };
        let first = attempt(names[0]);
        eventually("the first is sent", || link.undelivered() > 0);
        let (sent, second) = (link.undelivered(), attempt(names[1]));
        thread::sleep(ms(200));
        if link.undelivered() > sent && !first.is_finished() {
            return (link, [first, second]);
        }
        link.heal();
        drop((joined(first), joined(second)));
    }
    panic!("the second request always waited for the first one's reply");
}

#[test]
fn each_gets_its_own_reply() {
    let server = Server::start().unwrap();
    server.run(&["SET", "taken", "by another"]);
    let (link, [first, second]) = both_on_their_way(&server, patient, ["taken", "free"]);
    link.heal();
    assert!(joined(first).unwrap_err().is_busy());
    joined(second).unwrap().release().unwrap();
}

#[test]
fn both_are_sent_again_if_the_server_has_lost_the_script() {
    let server = Server::start().unwrap();
    let (link, attempts) = both_on_their_way(&server, patient, ["a", "b"]);
    server.run(&["SCRIPT", "FLUSH"]);
    link.heal();
    for attempt in attempts {
        joined(attempt).unwrap().release().unwrap();
    }
}

#[test]
fn a_forbidden_name_fails_alone() {
    let server = Server::start().unwrap();
    let (link, [first, second]) = both_on_their_way(&server, patient, ["forbidden", "ok-1"]);
    server.run(&["ACL", "SETUSER", "default", "resetkeys", "~ok-*", "~__quorumlock__*"]);
    link.heal();
    assert_eq!(kinds(&joined(first).unwrap_err()), [NodeErrorKind::Auth]);
    joined(second).unwrap().release().unwrap();
}

#[test]
fn both_are_undone_if_they_run_after_their_timeout() {
    let servers = start(1);
    let builder = |urls| patient(urls).node_timeout(secs(1));
    let (link, attempts) = both_on_their_way(&servers[0], builder, ["a", "b"]);
    for attempt in attempts {
        assert_eq!(kinds(&joined(attempt).unwrap_err()), [NodeErrorKind::Timeout]);
    }
    let sets = servers[0].calls("set");
    link.heal();
    eventually("both have run", || servers[0].calls("set") >= sets + 2);
    free_on(&servers, "a");
    free_on(&servers, "b");
}

#[test]
fn an_acquire_that_its_extend_overtook_is_not_sent_again_to_shorten_the_lease() {
    let servers = start(3);
    let (client, link) = far_from(&servers[2], &servers[..2], patient);
    let loader = patient([servers[2].url()]).prefix("other:").connect().unwrap().mutex("loader");
    servers[2].run(&["SCRIPT", "FLUSH"]);
    let calls = servers[2].calls("evalsha");

    let guard = client.rwlock("job").lease(secs(60)).auto_renew(false).read().unwrap();
    thread::sleep(ms(10));
    guard.extend(HOUR).unwrap();
    // The script comes back after the acquire has been turned away, and before the extend arrives.
    eventually("the acquire has arrived", || servers[2].calls("evalsha") > calls);
    loader.try_lock().unwrap().release().unwrap();

    voting(&client, &servers);
    assert!(servers[2].pttl("job") > 60_000);
    drop((guard, link));
}
