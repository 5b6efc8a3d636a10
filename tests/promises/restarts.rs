//! A server that restarts empty helps nobody to a second lock.

use std::time::Instant;

use quorumlock::testing::Server;
use quorumlock::{NodeErrorKind, RestartPolicy};

use crate::support::*;

#[test]
fn a_new_client_gets_no_second_lock_through_a_restarted_node() {
    let mut servers = start(5);
    let (holder, links) = partitioned(&servers, &[0, 1, 2]);
    let guard = holder.mutex("job").try_lock().unwrap();
    // The holder must not put its key back.
    links[2].cut();
    servers[2].restart().unwrap();

    assert!(connect(&servers).mutex("job").try_lock().unwrap_err().is_busy());
    let links = servers.relays().unwrap();
    links[..2].iter().for_each(|link| link.cut());
    let rival = hasty(urls(&links)).lazy(true).wait_out_quarantine(false).connect().unwrap();
    eventually("each node's trouble is named", || {
        kinds(&rival.mutex("job").try_lock().unwrap_err())
            == [NodeErrorKind::Timeout, NodeErrorKind::Timeout, NodeErrorKind::Restarted]
    });
    guard.check().unwrap();

    // This is the hole that the protection closes.
    let reckless = patient(servers.urls()).restart_policy(RestartPolicy::Off).connect().unwrap();
    let _second = reckless.mutex("job").lock().unwrap();
    guard.check().unwrap();
}

#[test]
fn a_restart_counts_even_among_new_servers() {
    let mut servers = start(3);
    let rival = connect(&servers);
    voting(&rival, &servers);
    servers[..2].iter().for_each(|server| server.run(&["SET", "job", "a holder", "PX", "30000"]));
    servers[1].restart().unwrap();
    voting(&rival, &servers);
    assert!(rival.mutex("job").try_lock().unwrap_err().is_busy());
    assert!(connect(&servers).mutex("job").try_lock().unwrap_err().is_busy());
}

#[test]
fn a_restarted_node_votes_again_after_the_quarantine_or_while_another_is_away_after_the_lease() {
    let mut servers = start(3);
    servers[0].kill().unwrap();
    let before = Instant::now();
    servers[1].restart().unwrap();
    let client = patient(servers.urls())
        .quarantine(secs(2))
        .lazy(true)
        .wait_out_quarantine(false)
        .connect()
        .unwrap();

    let guard = client.mutex("short").lease(secs(1)).lock().unwrap();
    assert!(before.elapsed() >= secs(2));
    guard.release().unwrap();
    fails_with(&[NodeErrorKind::Unreachable, NodeErrorKind::Restarted], || {
        client.mutex("long").lease(HOUR).try_lock().unwrap_err()
    });
}

#[test]
fn the_quarantine_protects_a_lease_that_is_longer_than_the_rivals() {
    let mut servers = start(3);
    let (holder, links) = partitioned(&servers, &[0, 1]);
    let guard = holder.mutex("job").auto_renew(false).try_lock().unwrap();
    links[1].cut();
    servers[1].restart().unwrap();
    eventually("the rival's lease has gone by", || servers[1].stat("uptime_in_seconds") >= 3);
    assert!(connect(&servers).mutex("job").lease(secs(1)).try_lock().unwrap_err().is_busy());
    guard.check().unwrap();
}

#[test]
fn a_grant_from_every_node_does_not_end_a_quarantine() {
    for restarted in [2, 3] {
        let mut servers = start(3);
        let client = connect(&servers);
        voting(&client, &servers);
        servers[..restarted].iter_mut().for_each(|server| server.restart().unwrap());
        for client in [client, newcomer(servers.urls())] {
            eventually("the restarts are named", || {
                let error = client.mutex("job").try_lock().unwrap_err();
                error.resumes_in().is_some()
                    && kinds(&error) == vec![NodeErrorKind::Restarted; restarted]
            });
        }
    }
}

#[test]
fn a_renewal_that_every_node_confirms_needs_no_quarantine() {
    let mut servers = start(3);
    let guard = connect(&servers).mutex("job").auto_renew(false).try_lock().unwrap();
    held_on(&servers, "job");
    servers.iter_mut().for_each(|server| server.restart().unwrap());
    eventually("the lock is extended", || guard.extend(HOUR).is_ok());
    assert!(guard.remaining() > HOUR / 2 && servers.iter().all(|server| server.has("job")));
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
fn a_single_node_is_protected_unless_the_policy_is_off() {
    for policy in [RestartPolicy::Standard, RestartPolicy::Strict, RestartPolicy::Off] {
        let mut server = Server::start().unwrap();
        let link = server.relay().unwrap();
        let mutex = |url| {
            let builder = patient([url])
                .restart_policy(policy)
                .quarantine(secs(3))
                .lazy(true)
                .wait_out_quarantine(false);
            builder.connect().unwrap().mutex("job").lease(secs(3)).auto_renew(false)
        };
        let first = mutex(link.url()).try_lock().unwrap();
        link.cut();
        server.restart().unwrap();
        let _second = mutex(server.url()).lock().unwrap();
        assert_eq!(first.check().is_ok(), policy == RestartPolicy::Off, "{policy:?}");
        link.heal();
    }
}
