//! Those who can share a lock enter together, and a crowd does not hold the servers up.

use std::sync::{Arc, Barrier};
use std::thread;

use quorumlock::testing::Server;
use quorumlock::{Error, LockGuard};

use crate::support::*;

/// It stands in the queue and never asks, so whoever has to wait for it waits for an hour.
fn sleeper(mode: &str) -> String {
    format!("{:032}:1 {mode} 1 asleep", 7)
}

fn crowd<T: Send + 'static>(
    count: usize,
    work: impl Fn() -> T + Clone + Send + 'static,
) -> Vec<thread::JoinHandle<T>> {
    (0..count).map(|_| thread::spawn(work.clone())).collect()
}

#[test]
fn permits_go_past_a_slow_waiter_and_one_is_kept_for_it() {
    let servers = start(3);
    let client = connect(&servers);
    let writer = client.mutex("pool").lock().unwrap();
    servers.iter().for_each(|server| server.add_place("pool", &sleeper("permits=21"), 1, false));
    let semaphore = client.semaphore("pool", 21);
    let waiting = crowd(20, move || semaphore.lock().unwrap());
    queued(&client, "pool", 21);
    drop(writer);
    let guards: Vec<_> = waiting.into_iter().map(joined).collect();
    let mut slots: Vec<_> = guards.iter().map(|guard| guard.slot().unwrap()).collect();
    slots.sort();
    slots.dedup();
    assert_eq!(slots.len(), 20);
    // A permit is won on a majority, and a node that lacks one has room beside the slow waiter's.
    eventually("each server has each permit", || {
        guards.iter().for_each(|guard| guard.verify().unwrap());
        let permits =
            |server: &Server| server.query::<u32>(&["ZCARD", "__quorumlock__:shares:pool"]);
        servers.iter().all(|server| permits(server) == 20)
    });
    assert!(client.semaphore("pool", 21).try_lock().unwrap_err().is_busy());
}

#[test]
fn no_permit_goes_past_a_waiting_writer() {
    let servers = start(1);
    let semaphore = connect(&servers).semaphore("pool", 5);
    let _held = semaphore.lock().unwrap();
    servers[0].add_place("pool", &sleeper("permits=5"), 1, false);
    let _second = semaphore.try_lock().unwrap();
    servers[0].add_place("pool", &sleeper("exclusive"), 2, false);
    assert!(semaphore.try_lock().unwrap_err().is_busy());
}

#[test]
fn a_writers_release_wakes_every_reader_before_the_next_writer() {
    let servers = start(1);
    let client = connect(&servers);
    let writer = client.rwlock("table").write().unwrap();
    let mut connection = servers[0].connection();
    let mut messages = connection.as_pubsub();
    messages.subscribe(format!("__quorumlock__:wake:{:032}", 7)).unwrap();
    for number in 1..=200 {
        let mode = if number == 151 { "exclusive" } else { "readers" };
        servers[0].add_place("table", &format!("{:032}:{number} {mode} 1 host", 7), number, true);
    }
    writer.release().unwrap();
    assert_eq!(servers[0].calls("publish"), 150);
    for number in 1..=150 {
        assert_eq!(messages.get_message().unwrap().get_payload::<u64>().unwrap(), number);
    }
}

#[test]
fn a_rush_takes_each_slot_of_the_largest_semaphore_once() {
    let servers = start(1);
    let semaphore = connect(&servers).semaphore("pool", 1024).lease(HOUR);
    let (line, start) = (semaphore.clone(), Arc::new(Barrier::new(256)));
    let rush = crowd(256, move || {
        start.wait();
        (0..4).map(|_| line.lock()).collect::<Result<Vec<LockGuard>, Error>>().unwrap()
    });
    let guards: Vec<_> = rush.into_iter().flat_map(joined).collect();
    let mut slots: Vec<_> = guards.iter().map(|guard| guard.slot().unwrap()).collect();
    slots.sort();
    assert!(slots.into_iter().eq(0..1024));
    assert!(semaphore.try_lock().unwrap_err().is_busy());
}

#[test]
fn each_of_many_waiters_for_many_names_gets_its_turn_and_few_are_in_every_queue() {
    let servers = start(1);
    let client = connect(&servers);
    let mutex = client.mutex_all((0..256).map(|number| format!("{number:03}")));
    let holder = mutex.lock().unwrap();
    let (sender, served) = std::sync::mpsc::channel();
    crowd(200, move || sender.send(mutex.lock().and_then(LockGuard::release)));
    subscribed(&servers, "000", 200);
    eventually("two are in the last queue", || servers[0].places("255").len() == 2);
    drop(holder);
    (0..200).for_each(|_| served.recv_timeout(AMPLE).unwrap().unwrap());
}

#[test]
fn a_client_whose_renewals_are_behind_refuses_new_locks_and_loses_none() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = patient([link.url()]).connect().unwrap();
    let names = (0..2200).map(|number| format!("guard-{number}"));
    let guards = client.mutex_each(names).lease(secs(24)).try_lock().unwrap();

    link.cut_replies();
    eventually("a new lock is refused", || {
        // A call that is not refused waits for the node.
        let cancel = quorumlock::CancelToken::new();
        let mutex = client.mutex("one-more").cancel_on(&cancel);
        let call = thread::spawn(move || mutex.try_lock().unwrap_err());
        thread::sleep(ms(100));
        cancel.cancel();
        let error = joined(call);
        error.is_retryable() && error.to_string().contains("as many guards as it can renew")
    });
    link.heal();
    eventually("all are renewed", || guards.iter().all(|guard| guard.remaining() > secs(12)));
    client.mutex("one-more").lock().unwrap().release().unwrap();
    guards.release().unwrap();
}
