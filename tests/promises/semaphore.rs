//! No more holders than permits.

use std::thread;

use crate::support::*;

#[test]
fn every_permit_can_be_taken_and_no_more() {
    let servers = start(3);
    let client = connect(&servers);
    for permits in [1, 5, 1024] {
        let semaphore = client.semaphore("pool", permits).lease(HOUR);
        let mut guards: Vec<_> = (0..permits).map(|_| semaphore.try_lock().unwrap()).collect();
        assert!(guards.is_sorted_by(|a, b| a.fencing_token() < b.fencing_token()));
        mentions(semaphore.try_lock().unwrap_err(), &format!("held by a semaphore of {permits}"));
        guards.swap_remove(0).release().unwrap();
        guards.push(semaphore.try_lock().unwrap());
        assert!(client.mutex("pool").try_lock().unwrap_err().is_busy());
    }
    eventually("nothing is left", || servers.iter().all(|server| server.keys() == [COUNTERS]));
}

#[test]
fn three_holders_do_not_fit_two_permits_on_different_majorities() {
    let servers = start(3);
    let sides = [[0, 1], [1, 2], [0, 2]].map(|reachable| partitioned(&servers, &reachable));
    let outcomes = sides
        .each_ref()
        .map(|(client, _)| client.semaphore("pool", 2).auto_renew(false).try_lock());
    assert!(outcomes[0].is_ok() && outcomes[1].is_ok());
    assert!(outcomes[2].as_ref().unwrap_err().is_busy());
}

#[test]
fn clients_that_disagree_on_the_count_are_told() {
    let servers = start(3);
    let client = connect(&servers);
    let permit = client.semaphore("pool", 3).lock().unwrap();
    let error = client.semaphore("pool", 4).lock().unwrap_err();
    assert!(error.is_config());
    mentions(error, "in use with 3 permits, and not 4");
    drop(permit);
    client.semaphore("pool", 4).try_lock().unwrap().release().unwrap();
    for count in [0, 1025, usize::MAX] {
        mentions(client.semaphore("pool", count).lock().unwrap_err(), "1 to 1024 permits");
    }
}

#[test]
fn waiters_get_permits_in_order_as_they_are_released_or_expire() {
    let servers = start(3);
    let client = connect(&servers);
    let semaphore = client.semaphore("pool", 2);
    let (held, dying) = (semaphore.lock().unwrap(), connect(&servers));
    let _dead = dying.semaphore("pool", 2).lease(secs(2)).lock().unwrap();
    let waiting = [1, 2].map(|count| {
        let semaphore = semaphore.clone();
        let waiting = thread::spawn(move || semaphore.lock().unwrap());
        queued(&client, "pool", count);
        waiting
    });
    let [first, second] = waiting;
    drop(held);
    let _first = joined(first);
    assert!(!second.is_finished());
    dying.close();
    let _second = joined(second);
}

#[test]
fn a_permit_renews_and_does_not_retake_a_slot_that_is_anothers() {
    let servers = start(1);
    let semaphore = connect(&servers).semaphore("pool", 1);
    let renewing = semaphore.clone().lease(ms(1500)).lock().unwrap();
    assert!(!renewing.watch().wait_lost(secs(2)) && semaphore.try_lock().is_err());
    drop(renewing);

    let robbed = semaphore.lock().unwrap();
    servers[0].erase("pool");
    let thief = semaphore.try_lock().unwrap();
    assert!(robbed.verify().unwrap_err().is_lost());
    thief.release().unwrap();
}
