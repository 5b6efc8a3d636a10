//! Proxies that refuse commands, or give up on them.

use std::thread;

use quorumlock::testing::Server;
use quorumlock::{Client, NodeErrorKind};

use crate::support::*;

#[test]
fn an_optional_command_that_is_refused_in_any_way_costs_only_its_own_feature() {
    let through = |refused, way| {
        let server = Server::start().unwrap();
        let proxy = Gateway::to(&[&server]).refusing(refused, way);
        let timeout = if way == Refusal::Silence { secs(2) } else { AMPLE };
        let client = patient([proxy.url()]).node_timeout(timeout).connect().unwrap();
        works(&client);

        let (guard, mutex) = (client.mutex("job").try_lock().unwrap(), client.mutex("job"));
        let waiter = thread::spawn(move || mutex.lock().unwrap());
        queued(&client, "job", 1);
        guard.release().unwrap();
        let _guard = joined(waiter);
        match client.list("*") {
            Ok(listed) => assert!(listed.len() == 1 && !refused.contains(&"SCAN")),
            Err(error) => assert!(refused.contains(&"SCAN"), "{way:?}: {error}"),
        }
    };
    thread::scope(|scope| {
        for way in [Refusal::Error, Refusal::Close, Refusal::ErrorAndClose, Refusal::Silence] {
            scope.spawn(move || {
                [&["HELLO"][..], &["INFO"], Gateway::OPTIONAL].map(|refused| through(refused, way))
            });
        }
    });
}

#[test]
fn what_one_refused_command_would_tell_is_learned_from_the_other() {
    let primary = Server::start().unwrap();
    let replica = replica_of(&primary);
    for refused in [&["HELLO"], &["INFO"]] {
        let proxy = Gateway::to(&[&replica]).refusing(refused, Refusal::Close);
        assert_eq!(kinds(&patient([proxy.url()]).connect().unwrap_err()), [NodeErrorKind::Replica]);
    }
}

#[test]
fn a_proxy_that_closes_on_what_it_does_not_know_gets_no_storm_of_connections() {
    let server = Server::start().unwrap();
    let proxy = Gateway::to(&[&server]).refusing(Gateway::OPTIONAL, Refusal::Close);
    let client = patient([proxy.url()]).connect().unwrap();
    let _guard = client.mutex("job").try_lock().unwrap();
    let before = proxy.connections();
    assert!(client.mutex("job").try_lock_for(secs(2)).unwrap_err().is_busy());
    thread::sleep(ms(1100));
    client.mutex("after a rest").try_lock().unwrap().release().unwrap();
    assert!(proxy.connections() <= before + 2, "{before} became {}", proxy.connections());
}

#[test]
fn a_needed_command_that_a_proxy_closes_on_is_named() {
    let server = Server::start().unwrap();
    let proxy = Gateway::to(&[&server]).refusing(&["SELECT", "SCAN"], Refusal::Close);
    mentions(patient([proxy.url() + "/1"]).connect().unwrap_err(), "closed (on SELECT)");
    mentions(patient([proxy.url()]).connect().unwrap().list("*").unwrap_err(), "closed (on SCAN)");
}

#[test]
fn a_proxy_that_wants_one_slot_ends_a_wait_at_once_and_asks_for_a_hash_tag() {
    let server = Server::start().unwrap();
    let proxy = Gateway::to(&[&server]).with_one_slot();
    let client = patient([proxy.url()]).outage_timeout(HOUR).connect().unwrap();
    let error = promptly(move || client.mutex("job").lock().unwrap_err());
    mentions(error, "set the key prefix to a hash tag, such as {locks}:");
    works(&patient([proxy.url()]).prefix("{locks}:").connect().unwrap());
}

#[test]
fn connecting_takes_one_connection_and_one_script_call() {
    let server = Server::start().unwrap();
    works(&patient([server.url()]).connect().unwrap());
    let scripts = || server.calls("eval") + server.calls("evalsha");
    let (proxy, calls) = (Gateway::to(&[&server]), scripts());
    let _client = Client::builder([proxy.url()]).node_timeout(AMPLE).connect().unwrap();
    assert_eq!((proxy.connections(), scripts() - calls), (1, 1));
}

#[test]
fn an_extend_that_a_proxy_gave_up_on_does_not_bring_a_released_lock_back() {
    let server = Server::start().unwrap();
    let proxy = Gateway::to(&[&server]);
    let client = patient([proxy.url()]).connect().unwrap();
    let guard = client.mutex("job").lease(HOUR).try_lock().unwrap();

    proxy.fail_scripts("ERR Connection timed out");
    mentions(guard.extend(HOUR).unwrap_err(), "ERR Connection timed out");
    let late = proxy.pass_scripts();
    eventually("the node is back", || client.mutex("other").try_lock().is_ok());
    guard.release().unwrap();
    late.iter().for_each(|call| call.exec(&mut server.connection()).unwrap());
    assert!(!server.has("job"));
}

#[test]
fn a_node_whose_proxy_gave_up_on_the_acquire_has_no_vote_on_that_lock() {
    let mut servers = start(3);
    let proxy = Gateway::to(&[&servers[2]]);
    let client = patient([servers[0].url(), servers[1].url(), proxy.url()]).connect().unwrap();
    voting(&client, &servers);

    proxy.fail_scripts("upstream failure");
    let guard = client.mutex("job").lease(HOUR).try_lock().unwrap();
    eventually("the proxy has answered", || proxy.has_withheld("job"));
    proxy.pass_scripts();
    voting(&client, &servers);
    servers[1].kill().unwrap();
    mentions(guard.verify().unwrap_err(), "has no vote on it");
}

#[test]
fn an_error_of_redis_itself_keeps_the_connection_and_leaves_no_tombstone() {
    let server = Server::start().unwrap();
    let proxy = Gateway::to(&[&server]);
    let client = patient([proxy.url()]).connect().unwrap();
    let guard = client.mutex("job").lease(HOUR).try_lock().unwrap();

    let before = proxy.connections();
    proxy.fail_scripts("BUSY Redis is busy running a script.");
    assert_eq!(kinds(&guard.extend(HOUR).unwrap_err()), [NodeErrorKind::Server]);
    proxy.pass_scripts();
    guard.release().unwrap();
    assert_eq!((proxy.connections(), server.keys()), (before, vec![COUNTERS.to_owned()]));
}
