//! Nodes that are dead, slow, frozen or misconfigured.

use std::net::TcpListener;
use std::thread;

use quorumlock::testing::{Server, Servers};
use quorumlock::{Client, NodeErrorKind};

use crate::support::*;

#[test]
fn any_count_of_nodes_from_one_to_fifteen_locks() {
    let servers = start(15);
    for count in [1, 2, 3, 4, 15] {
        let client = patient(&servers.urls()[..count]).connect().unwrap();
        let mutex = client.mutex(format!("job-{count}"));
        let guard = mutex.try_lock().unwrap();
        held_on(&servers[..count], &format!("job-{count}"));
        assert!(mutex.try_lock().unwrap_err().is_busy());
        guard.release().unwrap();
        mutex.try_lock().unwrap().release().unwrap();
    }
}

#[test]
fn a_client_starts_without_a_dead_node_which_joins_when_it_returns() {
    let mut servers = start(5);
    servers[4].kill().unwrap();
    let client = connect(&servers);
    client.mutex("job").try_lock().unwrap().release().unwrap();
    servers[4].restart().unwrap();
    voting(&client, &servers);
}

#[test]
fn a_client_starts_without_a_node_whose_name_does_not_resolve() {
    let servers = start(2);
    // A label of over 63 bytes is refused by the resolver itself, so no query leaves the machine.
    let nameless = format!("redis://{}.invalid", "x".repeat(70));
    let client = patient([servers[0].url(), nameless.clone(), servers[1].url()]).connect().unwrap();
    client.mutex("job").try_lock().unwrap().release().unwrap();
    assert_eq!(kinds(&patient([nameless]).connect().unwrap_err()), [NodeErrorKind::Unreachable]);
}

#[test]
fn a_majority_is_of_the_configured_nodes() {
    let mut servers = start(5);
    let client = connect(&servers);
    voting(&client, &servers);
    servers[..3].iter_mut().for_each(|server| server.kill().unwrap());

    assert!(client.mutex("first").try_lock().unwrap_err().is_unavailable());
    free_on(&servers[3..], "first");
    assert!(patient(servers.urls()).connect().unwrap_err().is_unavailable());

    // Now that the three are known to be down, a call takes nothing on the other two.
    let sets = servers[4].calls("set");
    assert!(client.mutex("second").try_lock().unwrap_err().is_unavailable());
    assert_eq!(servers[4].calls("set"), sets);
}

#[test]
fn half_of_an_even_count_is_no_majority() {
    let mut servers = start(4);
    let client = connect(&servers);
    servers[0].kill().unwrap();
    client.mutex("job").try_lock().unwrap().release().unwrap();
    servers[1].kill().unwrap();
    assert!(client.mutex("job").try_lock().unwrap_err().is_unavailable());
}

#[test]
fn a_call_probes_down_nodes_before_it_reports_failure() {
    let mut servers = start(1);
    let client = trusting(servers.urls()).connect().unwrap();
    for _ in 0..5 {
        servers[0].kill().unwrap();
        assert!(client.mutex("job").try_lock().unwrap_err().is_unavailable());
        servers[0].restart().unwrap();
        client.mutex("job").try_lock().unwrap().release().unwrap();
    }
}

#[test]
fn no_call_waits_for_a_frozen_minority_and_its_queue_does_not_grow() {
    let servers = start(5);
    let client = Client::builder(servers.urls()).node_timeout(HOUR).connect().unwrap();
    voting(&client, &servers);
    servers[3..].iter().for_each(|server| server.freeze().unwrap());

    let worker = client.clone();
    let cycle = move |n| worker.mutex(format!("job-{n}")).try_lock().unwrap().release().unwrap();
    steadily(240, move || drop(in_a_crowd(25, &cycle)));
    let worker = client.clone();
    promptly(move || {
        let guard = worker.mutex("job").try_lock().unwrap();
        guard.extend(secs(40)).unwrap();
        assert!(worker.mutex("job").try_lock().unwrap_err().is_busy());
    });

    // Locks that came and went are not sent after the fact.
    servers[3..].iter().for_each(|server| server.thaw().unwrap());
    voting(&client, &servers);
    eventually("no lock is left", || servers.iter().all(|server| server.keys() == [COUNTERS]));
    assert!(servers[4].calls("set") < 100);
}

#[test]
fn a_full_lane_drops_no_release() {
    let servers = start(3);
    let client = Client::builder(servers.urls()).node_timeout(HOUR).connect().unwrap();
    voting(&client, &servers);
    let guard = client.mutex("held").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "held");

    servers[2].freeze().unwrap();
    in_a_crowd(5000, |n| {
        client.mutex(format!("filler-{n}")).try_lock().unwrap().release().unwrap()
    });
    guard.release().unwrap();
    servers[2].thaw().unwrap();
    free_on(&servers, "held");
}

#[test]
fn every_call_keeps_its_deadline_when_nodes_accept_and_never_answer() {
    let silent: Vec<_> = (0..3).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
    let urls: Vec<_> = silent.iter().map(|port| port.local_addr().unwrap().to_string()).collect();
    promptly(move || {
        assert_eq!(kinds(&hasty(&urls).connect().unwrap_err()), [NodeErrorKind::Timeout; 3]);
        let client = hasty(&urls).lazy(true).connect().unwrap();
        assert_eq!(
            kinds(&client.mutex("job").try_lock().unwrap_err()),
            [NodeErrorKind::Timeout; 3]
        );

        let client = Client::builder(&urls).connect_timeout(HOUR).lazy(true).connect().unwrap();
        assert!(client.mutex("job").try_lock_for(ms(300)).unwrap_err().is_unavailable());
        client.close();
    });
}

#[test]
fn a_guard_keeps_its_deadlines_when_all_nodes_freeze() {
    let servers = start(3);
    let guard = hasty(servers.urls()).connect().unwrap().mutex("job").lease(HOUR).lock().unwrap();
    servers.iter().for_each(|server| server.freeze().unwrap());
    promptly(move || {
        assert!(guard.verify().unwrap_err().is_unavailable());
        assert!(guard.extend(HOUR).unwrap_err().is_unavailable());
        guard.check().unwrap();
        assert!(guard.release().unwrap_err().is_unavailable());
    });
}

#[test]
fn connecting_has_its_own_budget_and_costs_no_lease() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    link.cut();
    let client =
        Client::builder([link.url()]).node_timeout(secs(1)).connect_timeout(AMPLE).lazy(true);
    let mutex = client.connect().unwrap().mutex("job").lease(secs(2));
    let first_call = thread::spawn(move || mutex.try_lock());
    eventually("the greeting is on its way", || link.undelivered() > 0);
    thread::sleep(ms(2100));
    link.heal();
    first_call.join().unwrap().unwrap().check().unwrap();
}

#[test]
fn a_connection_that_the_server_closed_as_idle_costs_no_call_and_no_vote() {
    let servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    for idlers in [&servers[..], &servers[2..]] {
        idlers.iter().for_each(|server| server.run(&["CONFIG", "SET", "timeout", "1"]));
        eventually("the servers hang up", || {
            idlers.iter().all(|server| server.stat("connected_clients") == 1)
        });
        idlers.iter().for_each(|server| server.run(&["CONFIG", "SET", "timeout", "0"]));
        let _guard = client.mutex("job").try_lock().unwrap();
        held_on(&servers, "job");
    }
}

#[test]
fn connections_that_close_without_warning_cost_no_call() {
    let servers = start(3);
    let client = connect(&servers);
    let hang_up =
        || servers.iter().for_each(|server| server.run(&["CLIENT", "KILL", "TYPE", "normal"]));
    for _ in 0..10 {
        hang_up();
        let guard = client.mutex("job").try_lock().unwrap();
        hang_up();
        guard.extend(secs(40)).unwrap();
        hang_up();
        guard.release().unwrap();
        free_on(&servers, "job");
    }
}

#[test]
fn a_flushed_script_cache_costs_no_call() {
    let servers = start(1);
    let client = connect(&servers);
    let flush = || servers[0].run(&["SCRIPT", "FLUSH"]);
    let guard = client.mutex("job").try_lock().unwrap();
    flush();
    guard.extend(secs(40)).unwrap();
    flush();
    guard.release().unwrap();
    flush();
    client.mutex("job").try_lock().unwrap().release().unwrap();
}

#[test]
fn a_replica_has_no_vote_even_if_it_takes_writes() {
    let mut servers = start(2);
    let primary = servers[0].port().to_string();
    let replica =
        Server::start_with(&["--replicaof", "127.0.0.1", &primary, "--replica-read-only", "no"])
            .unwrap();
    let client = patient([servers[0].url(), replica.url(), servers[1].url()]).connect().unwrap();
    voting(&client, &servers);
    servers[1].kill().unwrap();
    let causes = [NodeErrorKind::Replica, NodeErrorKind::Unreachable];
    let error = fails_with(&causes, || client.mutex("job").try_lock().unwrap_err());
    mentions(error, "replica");
}

#[test]
fn one_server_under_two_addresses_never_votes_twice() {
    for options in [&[][..], &["--user", "default", "on", "nopass", "~*", "+@all", "-info"]] {
        let mut servers = Servers::start_with(2, options).unwrap();
        let alias = servers[0].relay().unwrap();
        let database = if options.is_empty() { 1 } else { 0 };
        let urls = [servers[0].url(), format!("{}/{database}", alias.url()), servers[1].url()];
        servers[1].kill().unwrap();

        let error = patient(&urls).connect().unwrap_err();
        assert!(error.is_config());
        mentions(error, "is the same server as");
        fails_with(&[NodeErrorKind::Duplicate, NodeErrorKind::Unreachable], || {
            patient(&urls).lazy(true).connect().unwrap().mutex("job").try_lock().unwrap_err()
        });
    }
}

#[test]
fn many_locks_use_one_connection_and_are_batched() {
    let servers = start(1);
    let client = connect(&servers);
    let connections = servers[0].stat("total_connections_received");
    thread::scope(|scope| {
        for caller in 0..32 {
            let mutex = client.mutex(format!("job-{caller}"));
            scope.spawn(move || {
                (0..1000).for_each(|_| mutex.try_lock().unwrap().release().unwrap())
            });
        }
    });
    // The one new connection is that of this question.
    assert_eq!(servers[0].stat("total_connections_received"), connections + 1);
    assert_eq!(servers[0].calls("set"), 32_000);
    assert!(servers[0].calls("evalsha") < 64_000);
}
