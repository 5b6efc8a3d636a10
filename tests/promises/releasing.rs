//! A guard releases its own lock, everywhere, whatever happens.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use quorumlock::{LockGuard, RestartPolicy};

use crate::support::child::{self, Child};
use crate::support::*;

#[test]
fn dropping_a_guard_releases_on_all_nodes() {
    let servers = start(5);
    let client = connect(&servers);
    let guard = client.mutex("job").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "job");
    drop(guard);
    assert!(servers.iter().filter(|server| !server.has("job")).count() >= 3);
    free_on(&servers, "job");
}

#[test]
fn a_panic_releases_the_lock_and_is_not_hidden_by_dead_servers() {
    let mut servers = start(3);
    let mutex = connect(&servers).mutex("job").lease(HOUR);
    let panic = catch_unwind(AssertUnwindSafe(|| mutex.with_lock(|_| panic!("the job's own"))));
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"the job's own"));
    free_on(&servers, "job");

    let panic = catch_unwind(AssertUnwindSafe(|| {
        let _guard = mutex.lock().unwrap();
        servers.iter_mut().for_each(|server| server.kill().unwrap());
        panic!("the job's own");
    }));
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"the job's own"));
}

#[test]
fn with_lock_always_hands_back_the_value() {
    let mut servers = start(1);
    let mutex = connect(&servers).mutex("job");
    let outcome = mutex.with_lock(|_| mutex.try_lock().unwrap_err().is_busy()).unwrap();
    assert!(outcome.value && outcome.held.is_ok() && !servers[0].has("job"));

    let outcome = mutex.with_lock(|_| {
        servers[0].erase("job");
        1
    });
    let outcome = outcome.unwrap();
    assert!(outcome.value == 1 && outcome.held.unwrap_err().is_lost());

    // The lock was valid to the end, although nobody could be told of its release.
    let outcome = mutex.with_lock(|_| servers[0].kill().map(|()| "paid")).unwrap();
    assert!(outcome.value.unwrap() == "paid" && outcome.held.is_ok());
}

#[test]
fn with_lock_runs_no_work_under_a_guard_that_is_already_dead() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = patient([link.url()]).connect().unwrap();
    // Each max_hold is over before its grant arrives.
    link.delay(ms(100));
    let work = |_: &LockGuard| panic!("the work ran without the lock");
    let outcomes = [
        client.mutex("a").lease(HOUR).max_hold(ms(20)).with_lock(work),
        client.rwlock("b").lease(HOUR).max_hold(ms(20)).with_read(work),
        client.rwlock("c").lease(HOUR).max_hold(ms(20)).with_write(work),
        client.semaphore("d", 2).lease(HOUR).max_hold(ms(20)).with_lock(work),
        client.reentrant_mutex("e").lease(HOUR).max_hold(ms(20)).with_lock(work),
    ];
    for (outcome, name) in outcomes.into_iter().zip(["a", "b", "c", "d", "e"]) {
        assert!(outcome.unwrap_err().is_lost());
        free_on(&servers, name);
    }
}

#[test]
fn a_stale_guard_leaves_the_new_holder_alone_and_learns_that_it_lost() {
    let servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    let expired = client.mutex("job").lease(ms(500)).auto_renew(false).lock().unwrap();
    let robbed = client.mutex("job").lock().unwrap();
    robbed.verify().unwrap();
    held_on(&servers, "job");
    servers.iter().for_each(|server| server.erase("job"));
    let holder = client.mutex("job").try_lock().unwrap();

    assert!(expired.release().unwrap_err().is_lost());
    assert!(robbed.release().unwrap_err().is_lost());
    assert!(client.mutex("job").try_lock().unwrap_err().is_busy());
    holder.release().unwrap();
}

#[test]
fn a_release_waits_for_nodes_that_are_down_and_reaches_them_when_they_return() {
    let servers = start(3);
    let (client, links) = partitioned(&servers, &[0, 1, 2]);
    voting(&client, &servers);
    let guard = client.mutex("job").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "job");
    for link in &links {
        link.cut();
        link.disconnect();
    }
    let error = promptly(move || guard.release().unwrap_err());
    assert!(error.is_unavailable() && error.node_errors().len() >= 2);
    assert!(servers.iter().all(|server| server.has("job")));

    links.iter().for_each(|link| link.heal());
    free_on(&servers, "job");
}

#[test]
fn min_hold_keeps_the_lock_from_the_acquire_and_no_longer() {
    let servers = start(1);
    let client = connect(&servers);
    let began = Instant::now();
    client.mutex("quick").lease(HOUR).min_hold(secs(1)).try_lock().unwrap().release().unwrap();
    assert!(servers[0].pttl("quick") <= 1000);
    drop(client.mutex("quick").try_lock_for(AMPLE).unwrap());
    assert!(began.elapsed() >= secs(1));

    drop(client.mutex("daily").lease(secs(5)).min_hold(HOUR).try_lock().unwrap());
    assert!(servers[0].pttl("daily") > 3_500_000);

    let slow = client.mutex("slow").min_hold(ms(50)).try_lock().unwrap();
    assert!(!slow.watch().wait_lost(ms(60)));
    drop(slow);
    assert!(!servers[0].has("slow"));
}

#[test]
fn a_release_spreads_min_hold_to_the_nodes_that_missed_the_acquire() {
    let mut servers = start(5);
    servers[3].run(&["SET", "job", "a rival"]);
    servers[4].kill().unwrap();
    let client = connect(&servers);
    let guard = client.mutex("job").lease(HOUR).min_hold(2 * HOUR).try_lock().unwrap();
    servers[4].restart().unwrap();
    voting(&client, &servers);
    servers[3].erase("job");
    guard.release().unwrap();
    client.close();
    assert!(servers.iter().all(|server| server.pttl("job") > 7_000_000));

    // With the policy off, it is as if the quarantine were over and min_hold not.
    servers[0].restart().unwrap();
    let later = patient(servers.urls()).restart_policy(RestartPolicy::Off).connect().unwrap();
    assert!(later.mutex("job").try_lock().unwrap_err().is_busy());
}

#[test]
fn a_release_spreads_a_permits_min_hold_only_where_there_is_room() {
    let servers = start(5);
    let client = connect(&servers);
    servers[3..].iter().for_each(|server| server.run(&["SET", "pool", "a rival"]));
    let permit = client.semaphore("pool", 1).lease(HOUR).min_hold(HOUR).try_lock().unwrap();
    voting(&client, &servers);
    servers[3].erase("pool");
    permit.release().unwrap();
    client.close();
    assert!(servers[3].pttl("pool") > 3_500_000);
    assert_eq!((servers[4].get("pool").unwrap(), servers[4].pttl("pool")), ("a rival".into(), -1));
}

#[test]
fn a_failed_attempt_takes_nothing_even_with_min_hold() {
    let servers = start(3);
    let client = connect(&servers);
    servers[..2].iter().for_each(|server| server.run(&["SET", "job", "a holder"]));
    let sets = servers[2].calls("set");
    eventually("an attempt has reached the free node", || {
        assert!(client.mutex("job").lease(HOUR).min_hold(HOUR).try_lock().unwrap_err().is_busy());
        servers[2].calls("set") > sets
    });
    free_on(&servers[2..], "job");
}

#[test]
fn a_process_that_exits_right_after_a_release_leaves_nothing() {
    if child::is_child() {
        let client = patient(std::env::var("QLOCK_NODES").unwrap().split(',')).connect().unwrap();
        client.mutex("job").lease(HOUR).try_lock().unwrap().release().unwrap();
        std::process::exit(0);
    }
    let servers = start(3);
    voting(&connect(&servers), &servers);
    // The last node's answer to the acquire comes after the others have answered the release.
    let links = servers.relays().unwrap();
    links[..2].iter().for_each(|link| link.delay(ms(2)));
    links[2].delay(ms(20));

    // A busy test machine can make a node so late that the release rightly does not wait for it.
    let mut clean_runs = 0;
    eventually("five runs in a row leave nothing", || {
        servers.iter().for_each(|server| server.erase("job"));
        Child::spawn(&mut child::command(&urls(&links))).succeeds();
        eventually("all has arrived", || {
            servers.iter().all(|server| server.stat("connected_clients") == 1)
        });
        let is_clean = !servers.iter().any(|server| server.has("job"));
        clean_runs = if is_clean { clean_runs + 1 } else { 0 };
        clean_runs == 5
    });
}

#[test]
fn releases_do_not_each_wait_for_a_frozen_node_that_has_their_keys() {
    let servers = start(3);
    let client = patient(servers.urls()).node_timeout(HOUR).connect().unwrap();
    voting(&client, &servers);
    let lock = |number| client.mutex(format!("job-{number}")).lease(HOUR).try_lock().unwrap();
    let guards: Vec<_> = (0..2000).map(lock).collect();
    held_on(&servers, "job-1999");
    servers[2].freeze().unwrap();
    promptly(move || guards.into_iter().for_each(|guard| guard.release().unwrap()));
    servers[2].thaw().unwrap();
}

#[test]
fn a_node_that_fails_every_script_is_owed_a_bounded_number_of_releases_and_then_votes_again() {
    let servers = start(1);
    let proxy = Gateway::to(&[&servers[0]]);
    let client = patient([proxy.url()]).connect().unwrap();
    proxy.fail_scripts("LOADING Redis is loading the dataset in memory");
    in_a_crowd(8000, |number| {
        let error = client.mutex(format!("job-{number}")).lease(HOUR).try_lock().unwrap_err();
        assert!(error.is_unavailable());
    });

    proxy.pass_scripts();
    eventually("the node votes again", || client.mutex("job").try_lock().is_ok());
    client.close();
    // Each release that the client had kept has looked for its key by now.
    let owed = servers[0].stat("keyspace_misses");
    assert!(owed < 6000, "{owed} releases were kept");
}
