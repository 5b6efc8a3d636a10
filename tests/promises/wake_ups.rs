//! A release wakes the next waiter and no other. Without wake-ups, waiting still works.

use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use quorumlock::retry::Fixed;
use quorumlock::testing::{Server, Servers};
use quorumlock::{Client, LockGuard, Mutex};

use crate::support::*;

fn wait_in_thread(client: &Client) -> thread::JoinHandle<LockGuard> {
    let mutex = client.mutex("job");
    thread::spawn(move || mutex.lock().unwrap())
}

/// Repeats `turn`, in which a waiter queues and wins, until the turns outnumber the refreshes that
/// another waiter has made meanwhile. Waiters that win only at a refresh never get that far ahead.
#[track_caller]
fn outpaces_refreshes(mut turn: impl FnMut()) {
    let servers = start(1);
    let client = connect(&servers);
    let holder = client.mutex("job").lease(HOUR).lock().unwrap();
    let bystander = wait_in_thread(&client);
    subscribed(&servers, "job", 1);

    let (before, mut turns) = (servers[0].calls("zadd"), 0);
    eventually("the turns outnumber the refreshes", || {
        turn();
        turns += 1;
        let refreshes = servers[0].calls("zadd") - before;
        turns > refreshes + refreshes / 4 + 4
    });
    drop(holder);
    drop(joined(bystander));
}

/// Takes the lock, and releases it to a waiter that has queued and subscribed.
fn hand_off(servers: &[Server], mutex: &Mutex) {
    let (holder, mutex) = (mutex.lock().unwrap(), mutex.clone());
    let waiting = thread::spawn(move || mutex.lock().unwrap());
    subscribed(servers, "job", 1);
    drop(holder);
    drop(joined(waiting));
}

#[test]
fn a_thousand_waiters_share_two_connections_and_a_release_wakes_only_the_next() {
    let servers = start(1);
    let client = connect(&servers);
    let holder = client.mutex("job").lock().unwrap();
    let (sender, served) = mpsc::channel();
    for count in 1..=1000 {
        let (mutex, sender) = (client.mutex("job"), sender.clone());
        thread::spawn(move || sender.send(mutex.lock().unwrap()));
        if count % 100 == 0 {
            subscribed(&servers, "job", count);
        }
    }
    // The lane, the subscription, and this question.
    eventually("two connections are left", || servers[0].stat("connected_clients") == 3);

    // A hand-off tells the next waiter, and has the two behind it get ready.
    drop(holder);
    assert!((1..=3).contains(&servers[0].calls("publish")));
    (0..1000).for_each(|_| drop(served.recv_timeout(AMPLE).unwrap()));
    assert!(servers[0].calls("publish") <= 3 * 1000);
}

#[test]
fn a_waiter_on_a_long_held_lock_sends_at_most_two_requests_a_second() {
    let servers = start(3);
    let holder = connect(&servers).mutex("job").lease(HOUR).lock().unwrap();
    let waiting = wait_in_thread(&connect(&servers));
    subscribed(&servers, "job", 1);
    let requests =
        |server: &Server| server.calls("evalsha") + server.calls("eval") + server.calls("ping");
    let (began, before) = (Instant::now(), servers.iter().map(requests).collect::<Vec<_>>());
    thread::sleep(secs(6));
    for (server, before) in servers.iter().zip(before) {
        assert!(requests(server) - before <= 2 * began.elapsed().as_secs());
    }
    drop(holder);
    drop(joined(waiting));
}

#[test]
fn a_wake_up_wins_the_lock_between_attempts_and_is_not_counted_as_one() {
    let servers = start(3);
    let mutex = connect(&servers).mutex("job").retry(Fixed::new(1, HOUR));
    hand_off(&servers, &mutex);
    assert!(servers.iter().any(|server| server.calls("publish") == 1));
    outpaces_refreshes(|| hand_off(&servers, &mutex));
}

#[test]
fn waiting_works_when_channels_are_denied() {
    let servers =
        Servers::start_with(3, &["--user", "default", "on", "nopass", "~*", "+@all", "-@pubsub"])
            .unwrap();
    let client = connect(&servers);
    let holder = client.mutex("job").lock().unwrap();
    let first = wait_in_thread(&client);
    queued(&client, "job", 1);
    let second = wait_in_thread(&client);
    queued(&client, "job", 2);
    drop(holder);
    drop(joined(first));
    drop(joined(second));
}

#[test]
fn waiting_works_when_the_subscription_drops_and_it_comes_back() {
    let servers = start(3);
    let client = connect(&servers);
    let holder = client.mutex("job").lock().unwrap();
    let first = wait_in_thread(&client);
    subscribed(&servers, "job", 1);
    servers.iter().for_each(|server| server.run(&["CLIENT", "KILL", "TYPE", "pubsub"]));
    drop(holder);
    let holder = joined(first);

    let second = wait_in_thread(&client);
    eventually("it subscribes again", || {
        servers.iter().all(|server| server.stat("pubsub_channels") == 1)
    });
    drop(holder);
    drop(joined(second));
    outpaces_refreshes(|| hand_off(&servers, &client.mutex("job")));
}

#[test]
fn the_head_polls_a_foreign_holder() {
    let servers = start(3);
    let client = connect(&servers);
    outpaces_refreshes(|| {
        free_on(&servers, "job");
        servers.iter().for_each(|server| server.run(&["SET", "job", "another library's"]));
        let waiting = wait_in_thread(&client);
        subscribed(&servers, "job", 1);
        servers.iter().for_each(|server| server.run(&["DEL", "job"]));
        drop(joined(waiting));
    });
}

#[test]
fn the_next_waiter_hears_of_a_lease_that_ends_before_its_next_look() {
    let servers = start(1);
    let client = connect(&servers);
    outpaces_refreshes(|| {
        let holder = client.mutex("job").lock().unwrap();
        // Nothing releases this one, so no message tells of its end.
        let brief = client.mutex("job").lease(ms(200)).auto_renew(false).release_when_lost(false);
        let first = thread::spawn(move || brief.lock().unwrap());
        subscribed(&servers, "job", 1);
        let mutex = client.mutex("job");
        let second = thread::spawn(move || drop(mutex.lock().unwrap()));
        subscribed(&servers, "job", 2);
        let messages = servers[0].calls("publish");
        drop(holder);
        let _first = joined(first);
        assert!(servers[0].calls("publish") >= messages + 2);
        joined(second);
    });
}

#[test]
fn a_wake_up_from_a_node_that_refused_ends_a_vote_that_a_frozen_node_would_decide() {
    let servers = start(5);
    let links = servers.relays().unwrap();
    let holder = patient(urls(&links)).connect().unwrap().mutex("job").lease(HOUR).lock().unwrap();
    held_on(&servers, "job");
    let client = Client::builder(servers.urls()).node_timeout(HOUR).connect().unwrap();
    let mutex = client.mutex("job").lease(HOUR);
    let waiting = thread::spawn(move || mutex.lock().unwrap());
    subscribed(&servers, "job", 1);

    // The release reaches two nodes, so the waiter has two for it, two against it and one silent.
    servers[4].freeze().unwrap();
    links[2..4].iter().for_each(|link| link.cut());
    let theirs = servers[0].get("job");
    let releasing = thread::spawn(move || drop(holder));
    eventually("the vote is split", || {
        let now = [servers[0].get("job"), servers[1].get("job")];
        thread::sleep(ms(50));
        now.iter()
            .all(|value| value.is_some() && *value != theirs && *value == servers[0].get("job"))
    });
    links[2..4].iter().for_each(|link| link.heal());
    let _guard = joined(waiting);
    servers[4].thaw().unwrap();
    joined(releasing);
}
