//! Several names at once: all or none, and no deadlock.

use std::thread;

use crate::support::*;

#[test]
fn it_takes_all_names_or_none() {
    let servers = start(1);
    let client = connect(&servers);
    let blocker = client.mutex("b").label("blocker").lock().unwrap();
    let all = client.mutex_all(["c", "a", "b", "a"]);
    assert_eq!(all.try_lock().unwrap_err().holder().unwrap().label(), Some("blocker"));
    assert_eq!(servers[0].keys(), [COUNTERS, "b"]);

    drop(blocker);
    let guard = all.try_lock().unwrap();
    guard.extend(HOUR).unwrap();
    assert!(["a", "b", "c"].iter().all(|name| servers[0].pttl(name) > 3_500_000));
    guard.release().unwrap();
    assert_eq!(servers[0].keys(), [COUNTERS]);
}

#[test]
fn one_token_is_above_every_names_counter_and_raises_them_all() {
    let servers = start(1);
    drop(connect(&servers).mutex("b").lock().unwrap());
    servers[0].set_counters("8000000000000000");
    let token = |names: &[&str]| connect(&servers).mutex_all(names).lock().unwrap().fencing_token();
    assert_eq!(
        [token(&["a", "b", "c"]), token(&["a"]), token(&["c"])],
        [1, 2, 2].map(|step| 8_000_000_000_000_000 + step)
    );
}

#[test]
fn losing_one_name_loses_the_lock() {
    let servers = start(1);
    let guard = connect(&servers).mutex_all(["a", "b"]).lock().unwrap();
    servers[0].run(&["SET", "b", "a thief's"]);
    assert!(guard.verify().unwrap_err().is_lost());
    free_on(&servers, "a");
    assert_eq!(servers[0].get("b").unwrap(), "a thief's");
}

#[test]
fn overlapping_sets_in_any_order_never_deadlock() {
    let servers = start(3);
    let sets: [&[&str]; 5] = [&["a", "b"], &["b", "c"], &["c", "a"], &["c", "b", "a", "b"], &["b"]];
    let workers = sets.map(|names| {
        let mutex = connect(&servers).mutex_all(names);
        thread::spawn(move || steadily(40, move || mutex.lock().unwrap().release().unwrap()))
    });
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

#[test]
fn it_takes_from_one_to_256_different_names() {
    let servers = start(1);
    let client = connect(&servers);
    let names = |count| (0..count).map(|n| format!("{n:01024}"));
    mentions(client.mutex_all(names(0)).lock().unwrap_err(), "no lock names");
    mentions(client.mutex_all(names(usize::MAX)).lock().unwrap_err(), "at most 256");
    mentions(client.mutex_all(["a", ""]).lock().unwrap_err(), "name is empty");
    assert!(servers[0].has_only_papers());

    let guard = client.mutex_all(names(256).chain(names(256))).try_lock().unwrap();
    assert_eq!(servers[0].keys().len(), 256 + 1);
    guard.release().unwrap();
}
