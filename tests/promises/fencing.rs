//! Fencing tokens rise strictly.

use std::thread;

use crate::support::*;

/// Far ahead of the wall clock, so that only the counters can keep tokens rising.
const AHEAD: u64 = 8_000_000_000_000_000;

#[test]
fn tokens_rise_and_usually_cost_one_round_trip() {
    let servers = start(1);
    let mutex = connect(&servers).mutex("job");
    drop(mutex.try_lock().unwrap());
    let calls = servers[0].calls("evalsha");
    let tokens: Vec<_> = (0..200).map(|_| mutex.try_lock().unwrap().fencing_token()).collect();
    assert!(tokens.is_sorted_by(|a, b| a < b));
    assert_eq!(servers[0].calls("evalsha") - calls, 2 * 200);
}

#[test]
fn tokens_rise_when_holders_reach_different_majorities() {
    let servers = start(5);
    let client = connect(&servers);
    let guard = client.mutex("job").try_lock().unwrap();
    held_on(&servers, "job");
    drop((guard, client));
    servers[0].set_counters(&AHEAD.to_string());

    // Each holder is a new client that has seen no token, and only the first reaches node 0.
    let tokens = [[0, 1, 2], [2, 3, 4], [1, 2, 3], [1, 3, 4]].map(|reachable| {
        let (client, _links) = partitioned(&servers, &reachable);
        client.mutex("job").lock().unwrap().fencing_token()
    });
    assert_eq!(tokens, [1, 2, 3, 4].map(|step| AHEAD + step));
}

#[test]
fn a_token_is_confirmed_only_by_nodes_whose_counters_were_read() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let client = patient(urls(&links)).connect().unwrap();
    let guard = client.mutex("job").try_lock().unwrap();
    held_on(&servers, "job");
    drop(guard);
    free_on(&servers, "job");
    servers
        .iter()
        .zip([AHEAD - 1, AHEAD, AHEAD + 1])
        .for_each(|(server, counter)| server.set_counters(&counter.to_string()));

    // Nodes 0 and 1 disagree, so the token is AHEAD + 1, which node 2 has seen. Then node 1 drops out.
    links[1].cut_replies();
    links[2].cut();
    let acquiring = thread::spawn(move || client.mutex("job").try_lock().unwrap().fencing_token());
    held_on(&servers[..2], "job");
    servers[1].erase("job");
    links[1].heal();
    let recorded = |token: u64| {
        servers[0].query::<Vec<String>>(&["HVALS", COUNTERS]).contains(&token.to_string())
    };
    eventually("the second round runs", || !recorded(AHEAD));
    links[2].heal();
    assert!(acquiring.join().unwrap() > AHEAD + 1);
}

#[test]
fn tokens_go_on_rising_after_all_data_is_lost() {
    let servers = start(3);
    let before = connect(&servers).mutex("job").try_lock().unwrap().fencing_token();
    servers.iter().for_each(|server| server.run(&["FLUSHALL"]));
    let client = patient(servers.urls()).quarantine(ms(100)).connect().unwrap();
    assert!(client.mutex("job").lock().unwrap().fencing_token() > before);
}

#[test]
fn tokens_are_exact_up_to_their_limit_and_never_pass_it() {
    let servers = start(1);
    let mutex = connect(&servers).mutex("job");
    drop(mutex.try_lock().unwrap());
    servers[0].set_counters(&((1_u64 << 53) - 4).to_string());
    assert_eq!(mutex.try_lock().unwrap().fencing_token(), (1 << 53) - 3);
    assert_eq!(mutex.try_lock().unwrap().fencing_token(), (1 << 53) - 2);
    mentions(mutex.try_lock().unwrap_err(), "2^53");
}

#[test]
fn renewal_keeps_the_token() {
    let servers = start(1);
    let guard = connect(&servers).mutex("job").try_lock().unwrap();
    let (token, value) = (guard.fencing_token(), servers[0].get("job"));
    guard.extend(secs(60)).unwrap();
    assert_eq!((guard.fencing_token(), servers[0].get("job")), (token, value));
}

#[test]
fn one_nodes_wild_counter_stops_no_lock_and_spreads_to_no_other_node() {
    let mut servers = start(3);
    let client = patient(servers.urls()).quarantine(secs(1)).connect().unwrap();
    voting(&client, &servers);
    let mutex = client.mutex("job").lease(secs(1));
    let token = || mutex.lock().unwrap().fencing_token();
    eventually("the first node has the counter", || {
        token();
        servers[0].query::<usize>(&["HLEN", COUNTERS])
            == servers[1].query::<usize>(&["HLEN", COUNTERS])
    });
    let wild = (1_u64 << 53) - 1000;
    servers[0].set_counters(&wild.to_string());
    assert!((0..50).all(|_| token() < 1 << 52));
    assert!(client.repair().unwrap().is_complete());

    servers[1].kill().unwrap();
    mentions(mutex.try_lock().unwrap_err(), "which is damage");
    servers[1].restart().unwrap();
    assert!((0..50).all(|_| token() < 1 << 52));
}
