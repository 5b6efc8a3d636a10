//! Bad input gets an error that names the cause, and nothing is written.

use std::time::Duration;

use quorumlock::{Client, Error};

use crate::support::*;

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, Error>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.is_config(), "{error:?}");
    mentions(error, cause);
}

#[test]
fn a_bad_name_or_lease_is_refused_and_nothing_is_written() {
    let servers = start(1);
    let client = connect(&servers);
    let job = || client.mutex("job");
    for (mutex, cause) in [
        (client.mutex(""), "name is empty"),
        (client.mutex([b'x'; 1025]), "1025 bytes long, and the limit is 1024"),
        (client.mutex("__quorumlock__:fence"), "reserved"),
        (job().lease(Duration::ZERO), "too short"),
        (job().lease(Duration::from_micros(500)), "too short"),
        (job().lease(Duration::from_micros(2999)), "too short"),
        (job().lease(HOUR * 720 + ms(1)), "limit is 30 days"),
        (job().lease(Duration::MAX), "limit is 30 days"),
        (job().min_hold(Duration::MAX), "min_hold"),
        (job().max_hold(Duration::ZERO), "max_hold"),
        (job().label("x".repeat(257)), "label is 257 bytes"),
    ] {
        refused(mutex.lock(), cause);
        refused(mutex.try_lock(), cause);
    }
    assert!(servers[0].has_only_papers());
}

#[test]
fn values_at_the_limits_work() {
    let servers = start(1);
    let client = patient(servers.urls())
        .prefix([0xff; 256])
        .outage_timeout(Duration::MAX)
        .connect()
        .unwrap();
    let mutex =
        client.mutex([0; 1024]).lease(HOUR * 720).label("é".repeat(128)).max_hold(Duration::MAX);
    let guard = mutex.try_lock_for(Duration::MAX).unwrap();
    assert_eq!(mutex.try_lock().unwrap_err().holder().unwrap().label(), Some(&*"é".repeat(128)));
    guard.extend(Duration::ZERO).unwrap();
    guard.extend(HOUR * 720).unwrap();
    refused(guard.extend(Duration::MAX), "limit is 30 days");
    let watch = guard.watch();
    guard.release().unwrap();
    assert!(watch.wait_lost(Duration::MAX));
}

#[test]
fn a_bad_list_of_nodes_is_refused() {
    let many: Vec<_> = (1..=16).map(|port| format!("127.0.0.1:{port}")).collect();
    refused(Client::connect([""; 0]), "no nodes");
    refused(Client::connect(many), "16 nodes were given, and the limit is 15");
    refused(
        Client::connect(["redis://localhost:1/1", "LOCALHOST:1"]),
        "localhost:1 is listed twice",
    );
    for url in [
        "",
        "localhost",
        "http://127.0.0.1:1",
        "redis://",
        "redis://127.0.0.1:99999",
        "redis://127.0.0.1:1/x",
        "redis://127.0.0.1:1/-1",
        "unix://",
    ] {
        refused(Client::connect(["redis://127.0.0.1:2", url]), "URL of node 2 of 2 is malformed");
    }
}

#[test]
fn a_bad_setting_is_refused() {
    let builder = || Client::builder(["127.0.0.1:1"]).lazy(true);
    refused(builder().node_timeout(Duration::ZERO).connect(), "node_timeout");
    refused(builder().connect_timeout(Duration::MAX).connect(), "connect_timeout");
    refused(builder().quarantine(Duration::MAX).connect(), "quarantine");
    refused(builder().prefix([b'x'; 257]).connect(), "prefix is 257 bytes");
    refused(builder().prefix("__quorumlock__").connect(), "reserved");
    for factor in [-0.1, 0.6, f64::NAN, f64::INFINITY] {
        refused(builder().drift_factor(factor).connect(), "drift factor");
    }
}

#[test]
fn the_environment_gives_the_nodes_and_has_no_default() {
    if child::is_child() {
        return match Client::from_env() {
            Ok(client) => child::say(format!("{client:?}")),
            Err(error) => child::say(format!("{error:?}")),
        };
    }
    let servers = start(2);
    let (first, second) = (servers[0].port(), servers[1].port());
    let said = |command: &mut std::process::Command| child::Child::spawn(command).hear();
    let typed = format!("\u{feff} REDIS://127.0.0.1:{first} ,\r\n127.0.0.1:{second},");
    mentions(
        said(&mut child::command(&[typed])),
        &format!(r#"["127.0.0.1:{first}", "127.0.0.1:{second}"]"#),
    );
    mentions(said(&mut child::command(&[" ".into()])), "Config(QLOCK_NODES is empty");
    mentions(said(child::command(&[]).env_remove("QLOCK_NODES")), "Config(QLOCK_NODES is not set");
}
