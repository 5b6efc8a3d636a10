//! A primary that stays up as a replica, and a group that is given as its members.

use std::slice::from_ref;
use std::thread;

use quorumlock::testing::Server;
use quorumlock::{Client, NodeErrorKind};

use crate::support::*;

fn swap_roles(old: &Server, new: &Server) {
    new.run(&["REPLICAOF", "NO", "ONE"]);
    new.run(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    old.run(&["REPLICAOF", "127.0.0.1", &new.port().to_string()]);
}

/// Checks that a holder and a waiter on `old` go on at `new`, once `fail_over` has run.
#[track_caller]
fn follows(client: &Client, old: &Server, new: &Server, fail_over: impl FnOnce()) {
    let guard = client.mutex("job").lease(HOUR).try_lock().unwrap();
    let mutex = client.mutex("job");
    let waiter = thread::spawn(move || mutex.lock().unwrap());
    subscribed(from_ref(old), "job", 1);
    held_on(from_ref(new), "job");

    fail_over();
    eventually("the new primary is renewed", || {
        guard.extend(2 * HOUR).is_ok() && new.pttl("job") > 7_000_000
    });
    eventually("the wake-ups come from the new primary", || new.is_listened_to());
    let token = guard.fencing_token();
    guard.release().unwrap();
    assert!(joined(waiter).fencing_token() > token);
}

#[test]
fn a_holder_and_its_waiter_follow_an_address_that_moves_with_or_without_info() {
    for refused in [&[][..], &["HELLO", "INFO"]] {
        let old = Server::start().unwrap();
        let new = replica_of(&old);
        let address = Gateway::to(&[&old]).refusing(refused, Refusal::Error);
        let client =
            patient([address.url()]).outage_timeout(AMPLE).quarantine(secs(1)).connect().unwrap();
        follows(&client, &old, &new, || {
            address.move_to(&[&new]);
            swap_roles(&old, &new);
        });
    }
}

#[test]
fn the_first_call_after_such_a_failover_reaches_the_successor_and_waits_out_its_quarantine() {
    let old = Server::start().unwrap();
    let new = replica_of(&old);
    let address = Gateway::to(&[&old]);
    let client = patient([address.url()]).quarantine(secs(3)).connect().unwrap();
    address.move_to(&[&new]);
    swap_roles(&old, &new);
    let error = client.mutex("job").try_lock().unwrap_err();
    assert_eq!(kinds(&error), [NodeErrorKind::Restarted]);
    mentions(error, "took over");
    let _guard = client.mutex("job").lock().unwrap();
    assert!(new.has("job"));
}

#[test]
fn the_successor_of_a_primary_that_was_seen_to_step_down_counts_as_restarted_even_without_info() {
    let mut servers = start(3);
    let new = replica_of(&servers[0]);
    let address = Gateway::to(&[&servers[0]]).refusing(&["HELLO", "INFO"], Refusal::Error);
    let client = patient([address.url(), servers[1].url(), servers[2].url()]).connect().unwrap();
    voting(&client, &servers);
    held_on(from_ref(&new), COUNTERS);
    address.move_to(&[&new]);
    swap_roles(&servers[0], &new);
    voting(&client, from_ref(&new));

    servers[2].kill().unwrap();
    let error = client.mutex("job").try_lock().unwrap_err();
    assert_eq!(kinds(&error)[0], NodeErrorKind::Restarted, "{error}");
}

#[test]
fn an_old_primary_that_takes_writes_as_a_replica_is_left_too() {
    let old = Server::start_with(&["--replica-read-only", "no"]).unwrap();
    let new = replica_of(&old);
    let address = Gateway::to(&[&old]).refusing(&["INFO"], Refusal::Error);
    let client =
        patient([address.url()]).outage_timeout(AMPLE).quarantine(secs(1)).connect().unwrap();
    follows(&client, &old, &new, || {
        address.move_to(&[&new]);
        swap_roles(&old, &new);
    });
}

fn members(servers: [&Server; 3]) -> String {
    format!("redis://{}", servers.map(|server| format!("127.0.0.1:{}", server.port())).join("+"))
}

#[test]
fn a_list_of_members_finds_its_primary_past_a_frozen_one_and_follows_a_failover() {
    let (old, frozen) = (Server::start().unwrap(), Server::start().unwrap());
    let new = replica_of(&old);
    frozen.freeze().unwrap();
    let client = Client::builder([members([&frozen, &new, &old])]).node_timeout(secs(1));
    let client = client
        .connect_timeout(secs(4))
        .outage_timeout(AMPLE)
        .quarantine(secs(1))
        .connect()
        .unwrap();
    follows(&client, &old, &new, || swap_roles(&old, &new));
}

#[test]
fn a_list_of_members_with_two_primaries_or_none_has_no_vote_and_names_them() {
    let mut servers = start(3);
    servers[0].kill().unwrap();
    let url = members([&servers[0], &servers[1], &servers[2]]);
    mentions(patient([&url]).connect().unwrap_err(), "are both primaries");

    let dead = servers[0].port().to_string();
    servers[1..].iter().for_each(|server| server.run(&["REPLICAOF", "127.0.0.1", &dead]));
    let error = patient([&url]).connect().unwrap_err();
    assert_eq!(kinds(&error), [NodeErrorKind::Replica]);
    mentions(&error, &format!("{dead}: Connection refused"));
    mentions(&error, &format!("{}: is a replica", servers[2].port()));
}
