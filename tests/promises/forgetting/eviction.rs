//! Servers that also hold a cache, and the witnesses that stand in for the keys which they evict.

use std::thread;
use std::time::Instant;

use super::*;

fn evict_all_that_expires(servers: &[Server]) {
    servers.iter().for_each(|it| evict(it, "volatile-lru", || has_only(it, COUNTERS)));
}

fn witnesses(server: &Server) -> Vec<String> {
    let mut fields: Vec<String> = server.query(&["HKEYS", COUNTERS]);
    fields.retain(|field| ["held", "ended:", "runs:"].iter().any(|kind| field.starts_with(kind)));
    fields
}

#[test]
fn keys_that_are_evicted_cost_no_lock_of_any_kind_and_no_record() {
    for count in [1, 3] {
        let servers = start(count);
        let (holder, rival) = (client(&servers), client(&servers));
        let mut holders = Holders::new(&holder, HOUR);
        leave_the_unattended(&holder);
        evict_all_that_expires(&servers);
        Holders::are_in_the_way_of(&rival);
        finds_the_unattended(&rival);
        assert!(!is_in_quarantine(&rival));

        // One reader's release leaves the other covered.
        evict_all_that_expires(&servers);
        holders.guards.pop().unwrap().release().unwrap();
        evict_all_that_expires(&servers);
        Holders::are_in_the_way_of(&rival);
        evict_all_that_expires(&servers);
        holders.finish_before(&rival);
    }
}

#[test]
fn a_semaphore_does_not_look_empty_when_only_one_of_its_keys_is_lost() {
    let servers = start(1);
    let semaphore = client(&servers).semaphore("permits", 2).lease(HOUR);
    let permits = [(); 2].map(|()| semaphore.try_lock().unwrap());
    let keys: Vec<_> = servers[0].keys().into_iter().filter(|key| key != COUNTERS).collect();
    assert!(keys.len() > 1);
    for key in keys {
        servers[0].run(&["DEL", &key]);
        assert!(semaphore.try_lock().unwrap_err().is_busy(), "{key}");
    }
    let [first, _second] = permits;
    let slot = first.slot();
    first.release().unwrap();
    assert_eq!(semaphore.try_lock().unwrap().slot(), slot);
}

#[test]
fn a_lone_node_that_evicts_every_key_keeps_newcomers_out_and_runs_no_job_twice() {
    let servers = start(1);
    let (holder, rival) = (client(&servers), client(&servers));
    let holders = Holders::new(&holder, HOUR);
    leave_the_unattended(&holder);
    evict(&servers[0], "allkeys-lru", || has_only(&servers[0], ""));
    let newcomer = client(&servers);
    assert!(newcomer.mutex("kept").try_lock().is_err());
    Holders::outlast_the_quarantine_of(&rival);
    for client in [&holder, &rival, &newcomer] {
        mentions(client.once("done").try_begin().unwrap_err(), "allkeys-lru");
    }
    holders.finish_before(&rival);
}

#[test]
fn a_node_that_evicts_every_key_gets_them_back_from_the_others() {
    let mut servers = start(3);
    let (holder, rival) = (client(&servers), client(&servers));
    let holders = Holders::new(&holder, HOUR);
    leave_the_unattended(&holder);
    for server in &servers[..2] {
        evict(server, "allkeys-lru", || has_only(server, ""));
        filled(server);
    }
    servers[2].kill().unwrap();
    Holders::outlast_the_quarantine_of(&rival);
    finds_the_unattended(&rival);
    holders.finish_before(&rival);
}

#[test]
fn a_dead_holders_lock_is_free_after_its_lease_and_no_sooner() {
    let servers = start(1);
    let (dead, rival, began) = (client(&servers), client(&servers), Instant::now());
    for name in ["evicted", "asked for", "left alone"] {
        abandon(&dead, name, secs(2));
    }
    dead.rwlock("read").lease(secs(2)).try_read().unwrap().into_string().unwrap();
    let end = Instant::now() + secs(2) + ms(10);
    servers[0].run(&["DEL", "evicted", "asked for"]);
    assert!(rival.mutex("asked for").try_lock().is_err() || began.elapsed() >= secs(2));
    thread::sleep(end - Instant::now());
    for name in ["evicted", "asked for", "left alone", "read"] {
        rival.mutex(name).try_lock().unwrap().release().unwrap();
    }
}

#[test]
fn a_release_and_a_forced_one_remove_the_witness_of_a_key_that_is_gone() {
    let servers = start(1);
    let client = client(&servers);
    let [released, forced] = ["a", "b"].map(|it| client.mutex(it).lease(HOUR).try_lock().unwrap());
    evict_all_that_expires(&servers);
    released.release().unwrap();
    assert_eq!(client.force_release("b").now().run().unwrap().len(), 1);
    // The tombstone is evicted too, and still forbids the renewal.
    evict_all_that_expires(&servers);
    assert!(forced.verify().unwrap_err().is_lost());
    client.mutex_all(["a", "b"]).try_lock().unwrap().release().unwrap();
}

#[test]
fn dead_holders_leave_nothing_once_other_locks_have_been_used() {
    let servers = start(1);
    let client = client(&servers);
    for number in 0..600 {
        abandon(&client, &format!("dead-{number}"), secs(1));
    }
    client.semaphore("permits", 2).lease(secs(1)).try_lock().unwrap().into_string().unwrap();
    client.once("done").keep(secs(1)).try_begin().unwrap().unwrap().succeed().unwrap();
    assert!(!witnesses(&servers[0]).is_empty());
    eventually("the witnesses are swept", || {
        client.mutex("other").try_lock().unwrap().release().unwrap();
        witnesses(&servers[0]).is_empty() && servers[0].keys() == [COUNTERS]
    });
}
