//! A server that restarts empty helps nobody to a second lock.

use quorumlock::testing::{Server, Servers};
use quorumlock::{NodeErrorKind, RestartPolicy};

use crate::support::*;

/// Servers that are past the first seconds, in which a restart passes for starting together.
fn settled(count: usize) -> Servers {
    let servers = start(count);
    eventually("the servers have run a while", || {
        servers.iter().all(|server| server.stat("uptime_in_seconds") >= 3)
    });
    servers
}

#[test]
fn a_new_client_gets_no_second_lock_through_a_restarted_node() {
    let mut servers = settled(5);
    let (holder, _links) = partitioned(&servers, &[0, 1, 2]);
    let guard = holder.mutex("job").try_lock().unwrap();
    servers[2].restart().unwrap();

    assert!(connect(&servers).mutex("job").try_lock().unwrap_err().is_busy());
    let (rival, _links) = partitioned(&servers, &[2, 3, 4]);
    let error = rival.mutex("job").try_lock().unwrap_err();
    assert_eq!(
        kinds(&error),
        [NodeErrorKind::Timeout, NodeErrorKind::Timeout, NodeErrorKind::Restarted]
    );
    guard.check().unwrap();

    // This is the hole that the protection closes.
    let reckless = patient(servers.urls()).restart_policy(RestartPolicy::Off).connect().unwrap();
    reckless.mutex("job").lock().unwrap().check().unwrap();
}

#[test]
fn a_restart_that_the_client_saw_counts_even_among_new_servers() {
    let mut servers = start(3);
    let rival = connect(&servers);
    voting(&rival, &servers);
    servers[..2].iter().for_each(|server| server.run(&["SET", "job", "a holder", "PX", "30000"]));
    servers[1].restart().unwrap();
    voting(&rival, &servers);
    assert!(rival.mutex("job").try_lock().unwrap_err().is_busy());
}

#[test]
fn a_restarted_node_votes_again_after_the_quarantine_or_the_lease_if_that_is_longer() {
    let mut servers = settled(3);
    servers[0].kill().unwrap();
    servers[1].restart().unwrap();
    let client =
        patient(servers.urls()).quarantine(secs(2)).outage_timeout(AMPLE).connect().unwrap();

    let guard = client.mutex("short").lease(secs(1)).lock().unwrap();
    assert!(servers[1].stat("uptime_in_seconds") >= 2);
    guard.release().unwrap();
    let error = client.mutex("long").lease(HOUR).try_lock().unwrap_err();
    assert_eq!(kinds(&error), [NodeErrorKind::Unreachable, NodeErrorKind::Restarted]);
}

#[test]
fn the_quarantine_protects_a_lease_that_is_longer_than_the_rivals() {
    let mut servers = settled(3);
    let (holder, _links) = partitioned(&servers, &[0, 1]);
    let guard = holder.mutex("job").auto_renew(false).try_lock().unwrap();
    servers[1].restart().unwrap();
    eventually("the rival's lease has gone by", || servers[1].stat("uptime_in_seconds") >= 3);
    assert!(connect(&servers).mutex("job").lease(secs(1)).try_lock().unwrap_err().is_busy());
    guard.check().unwrap();
}

#[test]
fn a_grant_from_every_node_needs_no_quarantine() {
    let mut servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    servers[..2].iter_mut().for_each(|server| server.restart().unwrap());
    client.mutex("job").lock().unwrap().extend(secs(40)).unwrap();
}

#[test]
fn a_restarted_node_does_not_count_towards_a_renewal() {
    let mut servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    let guard = client.mutex("job").auto_renew(false).try_lock().unwrap();
    held_on(&servers, "job");
    servers[0].kill().unwrap();
    servers[1].restart().unwrap();
    for _ in 0..2 {
        let error = guard.extend(secs(60)).unwrap_err();
        assert!(error.is_unavailable() && guard.remaining() < secs(30));
    }
    eventually("the restart is named", || {
        kinds(&guard.verify().unwrap_err()).contains(&NodeErrorKind::Restarted)
    });
}

#[test]
fn the_strict_policy_protects_a_single_node() {
    let mut server = Server::start().unwrap();
    let strict =
        patient([server.url()]).restart_policy(RestartPolicy::Strict).outage_timeout(AMPLE);
    let error = strict.clone().connect().unwrap().mutex("job").try_lock().unwrap_err();
    assert_eq!(kinds(&error), [NodeErrorKind::Restarted]);

    let mutex = || {
        strict
            .clone()
            .quarantine(ms(1))
            .connect()
            .unwrap()
            .mutex("job")
            .lease(secs(2))
            .auto_renew(false)
    };
    let first = mutex().lock().unwrap();
    server.restart().unwrap();
    let _second = mutex().lock().unwrap();
    assert!(first.check().unwrap_err().is_lost());
}
