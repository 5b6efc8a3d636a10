//! Restarts, flushes and failovers, of a lone node or of all.

use std::time::Instant;

use quorumlock::RestartPolicy;

use super::front::Front;
use super::*;

fn holders_outlive(count: usize, forget: impl Fn(&mut Server)) {
    let mut servers = start(count);
    let (holder, rival) = (client(&servers), client(&servers));
    servers.iter().for_each(|server| server.run(&["SAVE"]));
    let holders = Holders::new(&holder, HOUR);
    Holders::are_in_the_way_of(&rival);
    let began = Instant::now();
    servers.iter_mut().for_each(forget);
    Holders::refusals(&client(&servers));
    eventually("the rival is back", || rival.status("free").is_ok());
    Holders::outlast_the_quarantine_of(&rival);
    assert!(began.elapsed() >= QUARANTINE);
    holders.finish_before(&rival);
}

fn restart_empty(server: &mut Server) {
    let (_, folder): (String, String) = server.query(&["CONFIG", "GET", "dir"]);
    std::fs::remove_file(format!("{folder}/dump.rdb")).unwrap();
    server.restart().unwrap();
}

#[test]
fn holders_with_long_leases_outlive_the_restart_of_a_lone_node() {
    holders_outlive(1, restart_empty);
}

#[test]
fn holders_outlive_the_restart_of_all_nodes() {
    holders_outlive(3, restart_empty);
}

#[test]
fn holders_outlive_a_restart_from_an_older_snapshot() {
    holders_outlive(1, |server| server.restart().unwrap());
}

#[test]
fn holders_outlive_a_flush_of_a_lone_node_or_of_all() {
    holders_outlive(1, |server| server.run(&["FLUSHALL"]));
    holders_outlive(3, |server| server.run(&["FLUSHDB"]));
}

#[test]
fn a_replica_that_missed_the_grant_keeps_newcomers_out_when_it_takes_over() {
    for policy in [RestartPolicy::Standard, RestartPolicy::Strict] {
        let primary = Server::start().unwrap();
        let link = primary.relay().unwrap();
        primary.run(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
        let port = link.url().rsplit(':').next().unwrap().to_owned();
        let replica = Server::start_with(&["--replicaof", "127.0.0.1", &port]).unwrap();
        // The first two keep their connections through the failover, and the third comes after it.
        let front = Front::to(&primary, "");
        let connect = || builder_at([front.url()]).restart_policy(policy).connect().unwrap();
        let (holder, rival) = (connect(), connect());
        primary.run(&["SET", "pulse", "1"]);
        eventually("the replica follows", || replica.has("pulse"));
        works(&rival);
        abandon(&rival, "seen", HOUR);
        eventually("the replica has the stamp", || replica.has("seen"));

        link.cut();
        let holders = Holders::new(&holder, HOUR);
        assert!(!replica.has("mutex"));
        replica.run(&["REPLICAOF", "NO", "ONE"]);
        front.move_to(&replica);
        Holders::refusals(&rival);
        Holders::refusals(&connect());
        Holders::outlast_the_quarantine_of(&rival);
        holders.finish_before(&rival);
    }
}

#[test]
fn a_first_client_sees_that_the_papers_came_from_a_snapshot_or_another_server() {
    let mut servers = start(1);
    works(&client(&servers));
    servers[0].run(&["SAVE"]);
    let replica = [replica_of(&servers[0])];
    servers[0].restart().unwrap();
    replica[0].run(&["REPLICAOF", "NO", "ONE"]);
    for servers in [&servers[..], &replica] {
        assert!(servers[0].has(COUNTERS));
        let client = builder(servers).quarantine(HOUR).connect().unwrap();
        assert!(is_in_quarantine(&client));
    }
}

#[test]
fn a_replica_that_attaches_begins_no_quarantine() {
    let servers = start(1);
    let early = client(&servers);
    works(&early);
    let _replica = replica_of(&servers[0]);
    assert!(!is_in_quarantine(&early) && !is_in_quarantine(&client(&servers)));
}

#[test]
fn a_server_that_is_old_and_untouched_needs_no_wait_unless_the_policy_is_strict() {
    let mut servers = start(1);
    servers[0].restart().unwrap();
    let under = |prefix, policy| builder(&servers).prefix(prefix).restart_policy(policy);
    let waits = |prefix, policy| is_in_quarantine(&under(prefix, policy).connect().unwrap());
    assert!(!waits("off:", RestartPolicy::Off));
    eventually("it is old", || servers[0].stat("uptime_in_seconds") > QUARANTINE.as_secs() + 1);
    assert!(!waits("standard:", RestartPolicy::Standard));
    assert!(waits("strict:", RestartPolicy::Strict));
    servers[0].run(&["SWAPDB", "1", "2"]);
    assert!(waits("touched:", RestartPolicy::Standard));
}

#[test]
fn connecting_and_a_call_that_may_wait_ride_out_a_quarantine() {
    let (mut servers, began) = (start(1), Instant::now());
    servers[0].restart().unwrap();
    let mutex = builder(&servers).outage_timeout(ms(1)).connect().unwrap().mutex("waited for");
    let waiter = std::thread::spawn(move || mutex.lock().map(|_| began.elapsed()));
    works(&builder(&servers).lazy(false).wait_out_quarantine(true).connect().unwrap());
    assert!(began.elapsed() >= QUARANTINE && joined(waiter).unwrap() >= QUARANTINE);
}

#[test]
fn the_error_says_what_happened_when_locking_resumes_and_what_init_is_for() {
    let mut servers = start(1);
    servers[0].restart().unwrap();
    let client = builder(&servers).quarantine(HOUR).connect().unwrap();
    let error = client.mutex("job").try_lock().unwrap_err();
    assert!(error.is_unavailable() && error.is_retryable());
    assert!((HOUR - AMPLE..=HOUR).contains(&error.resumes_in().unwrap()));
    for part in ["restarted", " s ago", "resumes in", "qlock init"] {
        mentions(&error, part);
    }
    assert!(!servers[0].has("job"));
}
