//! Waiters are served in the order in which they came, and a dead one costs little.

use std::sync::mpsc;
use std::thread;

use quorumlock::{CancelToken, Client};
use rustix::process::Signal;

use crate::support::child::{self, Child};
use crate::support::*;

#[test]
fn waiters_on_any_clients_are_served_in_order_of_arrival() {
    let servers = start(5);
    let clients = [connect(&servers), connect(&servers), connect(&servers)];
    let holder = clients[0].mutex("job").lock().unwrap();
    let (sender, served) = mpsc::channel();
    for number in 0..12 {
        let (mutex, sender) = (clients[number % 3].mutex("job"), sender.clone());
        thread::spawn(move || {
            mutex.with_lock(|_| sender.send(number).unwrap()).unwrap().held.unwrap()
        });
        queued(&clients[0], "job", number + 1);
    }
    drop(holder);
    // The old holder comes straight back, and is last.
    let _again = clients[0].mutex("job").lock().unwrap();
    assert_eq!(served.try_iter().collect::<Vec<_>>(), (0..12).collect::<Vec<_>>());
}

/// In the child: waits for the lock, and says its token.
fn wait_for_the_lock() {
    child::say(Client::from_env().unwrap().mutex("job").lock().unwrap().fencing_token());
}

#[test]
#[cfg(target_os = "linux")]
fn a_waiter_whose_clock_is_five_seconds_behind_does_not_jump_the_queue() {
    if child::is_child() {
        return wait_for_the_lock();
    }
    let (servers, clocks) = (start(3), child::Clocks::new());
    let client = connect(&servers);
    let holder = client.mutex("job").lock().unwrap();
    let first = Child::spawn(&mut child::command(&servers.urls()));
    queued(&client, "job", 1);
    clocks.shift(-5, 0);
    let behind = Child::spawn(clocks.apply(&mut child::command(&servers.urls())));
    queued(&client, "job", 2);
    drop(holder);
    assert!(first.hear().parse::<u64>().unwrap() < behind.hear().parse().unwrap());
}

#[test]
fn try_lock_neither_queues_nor_jumps_the_queue() {
    let servers = start(3);
    let client = connect(&servers);
    let holder = client.mutex("job").lock().unwrap();
    assert!(client.mutex("job").try_lock().unwrap_err().is_busy());
    assert!(servers.iter().all(|server| !server.has(&queue("job"))));

    servers.iter().for_each(|server| server.add_place("job", "aa:1 exclusive 1 host", 1, false));
    drop(holder);
    free_on(&servers, "job");
    let error = client.mutex("job").try_lock().unwrap_err();
    assert!(error.is_busy() && error.holder().is_none());
    mentions(error, "others are waiting for it");
}

#[test]
fn killed_waiters_are_dropped_at_once_and_starve_nobody() {
    if child::is_child() {
        return wait_for_the_lock();
    }
    let servers = start(3);
    let client = connect(&servers);
    let holder = client.mutex("job").lock().unwrap();
    let mut waiters: Vec<_> = (1..=6)
        .map(|count| {
            let waiter = Child::spawn(&mut child::command(&servers.urls()));
            queued(&client, "job", count);
            waiter
        })
        .collect();
    subscribed(&servers, "job", 6);
    let survivors = [waiters.remove(2), waiters.remove(4)];
    drop(waiters);
    drop(holder);
    assert!(survivors[0].hear().parse::<u64>().unwrap() < survivors[1].hear().parse().unwrap());
}

#[test]
fn a_head_that_said_it_was_subscribed_and_hears_nothing_is_dropped_by_the_release() {
    let servers = start(1);
    let holder = connect(&servers).mutex("job").lock().unwrap();
    servers[0].add_place("job", "aa:1 exclusive 1 dead", 1, true);
    servers[0].add_place("job", "bb:1 exclusive 1 polling", 2, false);
    drop(holder);
    assert_eq!(servers[0].places("job"), [("bb:1 exclusive 1 polling".to_owned(), false)]);
}

#[test]
fn a_waiters_first_place_already_says_that_it_is_subscribed() {
    let servers = start(1);
    let holder = connect(&servers).mutex("job").lock().unwrap();
    let mut monitor = servers[0].connection();
    redis::cmd("MONITOR").exec(&mut monitor).unwrap();
    let mutex = connect(&servers).mutex("job");
    let waiting = thread::spawn(move || mutex.lock().unwrap());

    // A place's end is the score before the member that starts with '~'. It is odd if subscribed.
    let end = (0..1000).find_map(|_| {
        let command: String = redis::from_redis_value(monitor.recv_response().unwrap()).unwrap();
        let (before, _) = command.split_once(r#""ZADD""#)?.1.split_once(r#"" "~"#)?;
        before.rsplit('"').next()?.parse::<f64>().ok()
    });
    assert!(end.unwrap() % 2.0 != 0.0, "killed now, it would hold up the queue");
    drop(holder);
    drop(joined(waiting));
}

#[test]
fn an_acquire_drops_the_heads_that_said_they_were_subscribed_and_are_not() {
    let servers = start(3);
    for server in servers.iter() {
        server.add_place("job", "aa:1 exclusive 1 dead", 1, true);
        server.add_place("job", "bb:1 exclusive 1 dead", 2, true);
    }
    let _guard = connect(&servers).mutex("job").try_lock().unwrap();
    assert!(servers.iter().filter(|server| server.places("job").is_empty()).count() >= 2);
}

#[test]
fn an_acquire_stays_behind_a_head_for_as_long_as_it_is_subscribed() {
    let servers = start(1);
    let mutex = connect(&servers).mutex("job");
    let mut connection = servers[0].connection();
    let mut head = connection.as_pubsub();
    head.subscribe("__quorumlock__:wake:aa").unwrap();
    servers[0].add_place("job", "aa:1 exclusive 1 host", 1, true);
    assert!(mutex.try_lock().unwrap_err().is_busy());
    assert_eq!(servers[0].places("job").len(), 1);

    head.unsubscribe("__quorumlock__:wake:aa").unwrap();
    mutex.try_lock().unwrap().release().unwrap();
}

#[test]
fn a_stopped_waiter_holds_the_others_up_only_until_its_place_ends() {
    if child::is_child() {
        return wait_for_the_lock();
    }
    let servers = start(1);
    let client = connect(&servers);
    let holder = client.mutex("job").lock().unwrap();
    let stopped = Child::spawn(&mut child::command(&servers.urls()));
    subscribed(&servers, "job", 1);
    stopped.signal(Signal::STOP);
    assert!((1..=3000).contains(&servers[0].pttl(&queue("job"))));
    drop(holder);
    client.mutex("job").try_lock_for(AMPLE).unwrap().release().unwrap();
    stopped.signal(Signal::CONT);
    assert!(stopped.hear().parse::<u64>().is_ok());
}

#[test]
fn a_waiter_that_gives_up_leaves_the_queue() {
    let servers = start(1);
    let client = connect(&servers);
    let _holder = client.mutex("job").lock().unwrap();
    assert!(client.mutex("job").try_lock_for(ms(100)).unwrap_err().is_busy());
    client.mutex("behind it in the lane").try_lock().unwrap().release().unwrap();
    assert!(!servers[0].has(&queue("job")));

    let token = CancelToken::new();
    let mutex = client.mutex("job").cancel_on(&token);
    let waiting = thread::spawn(move || mutex.lock());
    queued(&client, "job", 1);
    token.cancel();
    assert!(joined(waiting).unwrap_err().is_cancelled());
    client.close();
    assert!(!servers[0].has(&queue("job")));
}

#[test]
fn a_waiter_that_loses_its_majority_leaves_the_nodes_that_it_can_reach() {
    let servers = start(3);
    let _holder = connect(&servers).mutex("job").lock().unwrap();
    let links = servers.relays().unwrap();
    let client = hasty(urls(&links)).outage_timeout(HOUR).connect().unwrap();
    let mutex = client.mutex("job");
    let waiting = thread::spawn(move || mutex.lock());
    subscribed(&servers, "job", 1);
    // With this there, the queue's key does not simply expire.
    servers[0].add_place("job", "zz:1 exclusive 1 host", 9, false);

    links[1..].iter().for_each(|link| link.cut());
    eventually("it leaves", || servers[0].places("job").len() == 1);
    client.shutdown();
    assert!(joined(waiting).unwrap_err().is_cancelled());
}

#[test]
fn a_release_removes_the_place_also_where_the_key_was_not_ours() {
    let servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    servers[2].run(&["SET", "job", "left by someone"]);
    let holder = client.mutex("job").lock().unwrap();
    let mutex = client.mutex("job");
    let waiting = thread::spawn(move || mutex.lock().unwrap());
    eventually("it has queued everywhere", || {
        servers.iter().all(|server| server.places("job").len() == 1)
    });
    drop(holder);

    let guard = joined(waiting);
    assert_eq!(
        servers.iter().map(|server| server.places("job").len()).collect::<Vec<_>>(),
        [0, 0, 1]
    );
    drop(guard);
    client.close();
    assert_eq!(servers[2].keys(), [COUNTERS, "job"]);
}

#[test]
fn an_undo_restores_the_place_that_a_grant_removed_and_does_not_wake_its_sender() {
    let servers = start(3);
    servers[..2]
        .iter()
        .for_each(|server| server.run(&["SET", "job", "ql1 held on a bare majority"]));
    let client = connect(&servers);
    let mutex = client.mutex("job");
    let waiting = thread::spawn(move || mutex.lock());
    subscribed(&servers, "job", 1);
    let grants = servers[2].calls("hset");
    eventually("the free node has granted again", || servers[2].calls("hset") > grants);
    subscribed(&servers, "job", 1);
    assert_eq!(servers[2].calls("publish"), 0);
    client.shutdown();
    assert!(joined(waiting).unwrap_err().is_cancelled());
}

#[test]
fn when_all_have_gone_only_the_counters_are_left() {
    if child::is_child() {
        let client = Client::from_env().unwrap();
        let _guards = [
            client.rwlock("read").lease(secs(2)).read().unwrap(),
            client.semaphore("permits", 1).lease(secs(2)).lock().unwrap(),
            client.mutex_all(["a", "b"]).lease(secs(2)).lock().unwrap(),
        ];
        thread::scope(|scope| {
            for mutex in ["read", "permits", "a"].map(|name| client.mutex(name)) {
                scope.spawn(move || mutex.lock());
            }
        });
        return;
    }
    let servers = start(3);
    let client = connect(&servers);
    let doomed = Child::spawn(&mut child::command(&servers.urls()));
    ["read", "permits", "a"].into_iter().for_each(|name| queued(&client, name, 1));
    doomed.signal(Signal::KILL);
    client.force_release("b").run().unwrap();
    eventually("the keys expire", || servers.iter().all(|server| server.keys() == [COUNTERS]));
}
