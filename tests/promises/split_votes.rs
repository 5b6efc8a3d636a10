//! Callers that split the nodes between them are not all told that a free lock is busy.

use std::sync::Barrier;
use std::thread;

use quorumlock::testing::{Relay, Servers};
use quorumlock::{Client, Error, LockGuard};

use crate::support::*;

/// A client that is near one server, and 600 ms from the others.
fn near(servers: &Servers, node: usize) -> (Client, Vec<Relay>) {
    let links = servers.relays().unwrap();
    let client = patient(urls(&links)).connect().unwrap();
    voting(&client, servers);
    (0..links.len()).filter(|far| *far != node).for_each(|far| links[far].delay(ms(600)));
    (client, links)
}

/// Has the hosts try for a new name at the same moment, a few times over.
#[track_caller]
fn exactly_one_wins(
    hosts: &[(Client, Vec<Relay>)],
    try_lock: fn(&Client, &str) -> Result<LockGuard, Error>,
) {
    let barrier = Barrier::new(hosts.len());
    for name in ["first", "second", "third"] {
        let attempt = |client| {
            barrier.wait();
            try_lock(client, name)
        };
        let outcomes: Vec<_> = thread::scope(|scope| {
            let attempts: Vec<_> =
                hosts.iter().map(|(client, _)| scope.spawn(move || attempt(client))).collect();
            attempts.into_iter().map(|attempt| attempt.join().unwrap()).collect()
        });
        let errors: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
        assert_eq!(errors.len(), hosts.len() - 1, "{outcomes:?}");
        assert!(errors.iter().all(|error| error.is_busy()), "{outcomes:?}");
    }
}

#[test]
fn of_two_hosts_that_split_the_two_live_nodes_exactly_one_wins() {
    let mut servers = start(3);
    let hosts = [0, 1].map(|node| near(&servers, node));
    servers[2].kill().unwrap();
    exactly_one_wins(&hosts, |client, name| client.mutex(name).try_lock());
}

#[test]
fn of_three_hosts_that_get_a_node_each_exactly_one_wins() {
    let servers = start(3);
    let hosts = [0, 1, 2].map(|node| near(&servers, node));
    exactly_one_wins(&hosts, |client, name| client.mutex(name).try_lock());
}

#[test]
fn of_three_hosts_that_get_a_node_each_exactly_one_wins_the_only_permit() {
    let servers = start(3);
    let hosts = [0, 1, 2].map(|node| near(&servers, node));
    exactly_one_wins(&hosts, |client, name| client.semaphore(name, 1).try_lock());
}

#[test]
fn a_holder_that_shows_on_a_minority_only_still_makes_the_lock_busy() {
    let mut servers = start(3);
    let (holder, rival) = (connect(&servers), connect(&servers));
    voting(&holder, &servers);
    let guard = holder.mutex("job").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "job");
    servers[0].kill().unwrap();
    servers[2].erase("job");

    let mutex = rival.mutex("job");
    let error = promptly(move || mutex.try_lock().unwrap_err());
    assert!(error.is_busy(), "{error:?}");
    assert_eq!(error.holder().unwrap().id(), Some(guard.id()));
    rival.close();
    assert!(servers[1].places("job").is_empty());
    assert_eq!(servers[2].keys(), [COUNTERS]);
}

#[test]
fn a_busy_error_names_the_holder_and_never_a_leftover_on_one_node() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let rival = patient(urls(&links)).connect().unwrap();
    // Ids are random, so some of these leftovers sort before their lock's holder and some after it.
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let leftovers = names.map(|name| leave_over(&servers, name));
    let holder = connect(&servers);
    let guards = names.map(|name| holder.mutex(name).lease(HOUR).try_lock().unwrap());
    voting(&rival, &servers);

    // The first two answers are always one for the holder and one for the leftover.
    links[0].delay(ms(30));
    for ((name, leftover), guard) in names.into_iter().zip(leftovers).zip(guards) {
        eventually("the error names the holder", || {
            let error = rival.mutex(name).try_lock_for(ms(300)).unwrap_err();
            let named = error.holder().and_then(|holder| holder.id());
            assert_ne!(named.as_ref(), Some(&leftover), "{error}");
            named == Some(guard.id())
        });
    }
}
