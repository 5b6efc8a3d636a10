//! A server that loses its data helps nobody to a second lock, also when neither its connections
//! nor its `INFO` show the loss.

use std::time::Instant;

use quorumlock::testing::{Server, Servers};
use quorumlock::{Client, NodeErrorKind};

use crate::support::*;

/// A lock that only the first two of three servers have. Its holder has gone, and puts nothing back.
fn hold_on_two(servers: &Servers) {
    let client = connect(servers);
    voting(&client, servers);
    let guard = client.mutex("job").try_lock().unwrap();
    held_on(servers, "job");
    guard.into_string().unwrap();
    client.close();
    servers[2].erase("job");
}

#[track_caller]
fn is_kept_out(rival: &Client) {
    let error = rival.mutex("job").try_lock().expect_err("the lock has two holders");
    assert!(error.is_unavailable(), "{error:?}");
    assert_eq!(kinds(&error)[1..], [NodeErrorKind::Restarted]);
}

#[test]
fn a_restart_behind_a_proxy_that_keeps_the_connection_gives_no_second_lock() {
    for proxy in [Proxy::to, Proxy::without_run_id] {
        let mut servers = start(3);
        let proxy = proxy(&servers[1]);
        let rival = patient([servers[0].url(), proxy.url(), servers[2].url()]).connect().unwrap();
        voting(&rival, &servers);
        hold_on_two(&servers);
        servers[0].kill().unwrap();
        servers[1].restart().unwrap();
        is_kept_out(&rival);
    }
}

#[test]
fn a_flush_gives_no_second_lock() {
    let mut servers = start(3);
    let rival = connect(&servers);
    voting(&rival, &servers);
    hold_on_two(&servers);
    servers[0].kill().unwrap();
    servers[1].run(&["FLUSHALL"]);
    is_kept_out(&rival);
}

#[test]
fn a_flush_gives_a_new_client_no_second_lock() {
    let mut servers = start(3);
    hold_on_two(&servers);
    servers[0].kill().unwrap();
    servers[1].run(&["FLUSHALL"]);
    is_kept_out(&newcomer(servers.urls()));
}

#[test]
fn a_restart_gives_a_new_client_no_second_lock_where_info_has_no_run_id() {
    let mut servers = start(3);
    let proxies = [1, 2].map(|node| Proxy::without_run_id(&servers[node]));
    assert!(!proxies[0].url().query::<String>(&["INFO"]).contains("run_id"));
    hold_on_two(&servers);
    servers[0].kill().unwrap();
    servers[1].restart().unwrap();
    is_kept_out(&newcomer([servers[0].url(), proxies[0].url(), proxies[1].url()]));
}

#[test]
fn a_restart_gives_a_new_client_no_second_lock_where_info_is_denied() {
    let rights = ["--user", "default", "on", "nopass", "~*", "&*", "+@all", "-info"];
    let mut servers = Servers::start_with(3, &rights).unwrap();
    patient(servers.urls()).init().unwrap();
    hold_on_two(&servers);
    servers[0].kill().unwrap();
    servers[1].restart().unwrap();
    is_kept_out(&newcomer(servers.urls()));
}

#[test]
fn an_old_snapshot_gives_a_new_client_no_second_lock_where_only_the_others_deny_info() {
    let mut servers = start(3);
    voting(&connect(&servers), &servers);
    servers[2].run(&["ACL", "SETUSER", "default", "-info"]);
    servers[1].run(&["SAVE"]);
    hold_on_two(&servers);
    servers[0].kill().unwrap();
    servers[1].restart().unwrap();
    assert_eq!(servers[1].query::<u32>(&["DBSIZE"]), 1, "the counters and the stamp are back");
    is_kept_out(&newcomer(servers.urls()));
}

#[test]
fn a_flushed_node_does_not_count_towards_a_renewal() {
    let mut servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    let guard = client.mutex("job").auto_renew(false).try_lock().unwrap();
    held_on(&servers, "job");
    servers[0].kill().unwrap();
    servers[1].run(&["FLUSHALL"]);
    for _ in 0..2 {
        let error = guard.extend(secs(60)).unwrap_err();
        assert!(error.is_unavailable() && guard.remaining() < secs(30));
    }
}

#[test]
fn a_flushed_node_votes_again_after_the_quarantine() {
    let mut servers = start(3);
    let client =
        patient(servers.urls()).quarantine(secs(3)).outage_timeout(AMPLE).connect().unwrap();
    voting(&client, &servers);
    servers[0].kill().unwrap();
    let before = Instant::now();
    servers[1].run(&["FLUSHALL"]);
    let _guard = client.mutex("job").lease(secs(2)).lock().unwrap();
    assert!(before.elapsed() >= ms(2900));
}

#[test]
fn a_single_node_is_protected_from_a_flush() {
    let server = Server::start().unwrap();
    let builder = patient([server.url()]).quarantine(secs(2));
    let mutex = || builder.clone().connect().unwrap().mutex("job").lease(secs(2)).auto_renew(false);
    let known = mutex();
    let first = known.lock().unwrap();
    server.run(&["FLUSHALL"]);
    let second = known.lock().unwrap();
    assert!(first.check().unwrap_err().is_lost());

    server.run(&["FLUSHALL"]);
    let _newcomer = mutex().lock().unwrap();
    assert!(second.check().unwrap_err().is_lost());
}

#[test]
fn data_is_stamped_at_connect() {
    let servers = start(4);
    let is_stamped = |server: &Server| server.query::<bool>(&["HEXISTS", COUNTERS, "stamp"]);
    let _several = patient(&servers.urls()[..3]).connect().unwrap();
    let _single = patient([servers[3].url()]).connect().unwrap();
    assert!(is_stamped(&servers[3]));
    eventually("each server has a stamp", || servers.iter().all(is_stamped));
}
