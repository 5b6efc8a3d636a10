//! `doctor`.

use quorumlock::testing::{Server, Servers};

use super::*;

#[track_caller]
pub(super) fn says(host: &Host, line: &str, code: i32, parts: &[&str]) {
    let ended = host.run(line);
    assert_eq!(ended.code, Some(code), "{ended:?}");
    parts.iter().for_each(|part| mentions(&ended.out, part));
}

#[test]
fn it_describes_each_node_and_counts_the_failures_that_are_left() {
    let mut servers = start(5);
    let host = Host::new(servers.urls());
    says(
        &host,
        "doctor",
        0,
        &["primary", "no AOF", "noeviction", " ms", "survives 2 more failures"],
    );
    let report = host.run("doctor --json").json();
    let node = &report["nodes"][0];
    assert!(
        node["clock_offset_ms"].as_f64().unwrap().abs() < 1000.0 && node["version"].is_string()
    );
    assert_eq!((&node["denied"], &report["survives"]), (&serde_json::json!([]), &2.into()));
    assert_eq!(servers[0].keys(), [""; 0]);

    servers[0].kill().unwrap();
    says(&host, "doctor", 0, &["Start the server", "survives 1 more failure."]);
    servers[1..3].iter_mut().for_each(|server| server.kill().unwrap());
    says(&host, "doctor", 69, &["impossible"]);
}

#[test]
fn it_calls_replicas_duplicates_and_unprotected_restarts_or_eviction_unsafe() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    says(&host, "doctor --restart-policy off", 1, &["appendfsync always"]);
    let twin = servers[0].relay().unwrap();
    let twice = Host::new([servers.urls(), vec![twin.url()]].concat());
    says(&twice, "doctor", 1, &["same server", "List each server once", "even count"]);

    servers[0].run(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
    assert!(!host.run("doctor").quiet().contains("warning"));
    servers[0].run(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    servers[0].run(&["CONFIG", "SET", "maxmemory", "1gb"]);
    says(&host, "doctor", 0, &["warning", "allkeys-lru", "Set maxmemory-policy to noeviction"]);
    let unprotected = format!("unsafe: 127.0.0.1:{}: maxmemory-policy", servers[0].port());
    says(&host, "doctor --restart-policy off", 1, &[&unprotected]);
    servers[0].run(&["REPLICAOF", "127.0.0.1", &servers[1].port().to_string()]);
    says(&host, "doctor", 1, &["is a replica", "independent primary"]);
}

#[test]
fn it_names_each_missing_right() {
    let user = |rights: &str| {
        let options = format!("--user default on nopass ~* &* +@all {rights}");
        Server::start_with(&options.split(' ').collect::<Vec<_>>()).unwrap()
    };
    let limited = user("-info -publish -scan");
    says(
        &Host::new(vec![limited.url()]),
        "doctor",
        0,
        &["goes unnoticed", "+info", "+publish", "+scan"],
    );
    let crippled = user("-zadd -hset");
    says(&Host::new(vec![crippled.url()]), "doctor", 69, &["+zadd", "+hset", "impossible"]);
}

#[test]
fn it_notices_a_recent_restart_and_a_full_server() {
    let mut servers = Servers::start(3).unwrap();
    let host = Host::new(servers.urls());
    servers[1].restart().unwrap();
    says(&host, "doctor", 0, &["its vote counts in", "qlock init", "survives 0 more"]);
    servers[2].run(&["CONFIG", "SET", "maxmemory", "1"]);
    says(&host, "doctor", 69, &["OOM"]);
}

#[test]
fn it_notices_a_clock_that_is_off() {
    let (servers, clocks) = (start(1), child::Clocks::new());
    clocks.shift(-60, 0);
    let host = Host::new(servers.urls());
    let text = Running::start(clocks.apply(host.program(QLOCK).arg("doctor"))).end().quiet();
    mentions(text, "Run NTP");
}

/// Checks that `doctor` and `run` both end with `code`, and that the first says each of `parts`.
#[track_caller]
fn agrees(host: &Host, options: &str, code: i32, parts: &[&str]) {
    says(host, &format!("doctor {options}"), code, parts);
    let ran = host.run(&format!("run -n job {options} -- true"));
    assert_eq!(ran.code, Some(code), "{ran:?}");
}

#[test]
fn it_agrees_with_run_behind_a_proxy_that_wants_one_slot() {
    let server = Server::start().unwrap();
    let proxy = Gateway::to(&[&server]).with_one_slot();
    let host = Host::new(vec![proxy.url()]);
    agrees(&host, "--prefix locks:", 69, &["CROSSSLOT", "a hash tag", "impossible"]);
    agrees(&host, "--prefix {locks}:", 0, &["Locking works"]);
}

#[test]
fn it_agrees_with_run_under_the_smallest_acl_and_outside_its_prefix() {
    let server = Server::start().unwrap();
    let acl = blocks(include_str!("../../../docs/servers.md"), "text");
    let acl = acl.iter().find(|block| block.starts_with("ACL")).unwrap();
    acl.lines().for_each(|line| server.run(&line.split_whitespace().collect::<Vec<_>>()));
    let host = Host::new(vec![server.url().replace("//", "//locker:PASSWORD@")]);
    // This user can read neither the server's age nor its voucher.
    says(&host, "doctor --prefix locks:", 69, &["EXISTS is denied", "qlock init"]);
    assert_eq!(server.keys(), [""; 0]);
    host.run("init --prefix locks:").quiet();
    agrees(&host, "--prefix locks:", 0, &["EXISTS is denied", "Locking works"]);
    agrees(&host, "--prefix other:", 69, &["fits the user's ACL"]);

    // Only a waiter needs this one.
    server.run(&["ACL", "SETUSER", "locker", "-zadd"]);
    says(&host, "doctor --prefix locks:", 69, &["+zadd", "impossible"]);
}

#[test]
fn it_agrees_with_run_when_the_counters_are_another_programs_key() {
    let server = Server::start().unwrap();
    server.run(&["SET", COUNTERS, "theirs"]);
    agrees(&Host::new(vec![server.url()]), "-v", 69, &["WRONGTYPE"]);
}

#[test]
fn it_agrees_with_run_however_a_proxy_refuses_the_optional_commands() {
    let server = Server::start().unwrap();
    for way in [Refusal::Error, Refusal::Close, Refusal::ErrorAndClose] {
        let proxy = Gateway::to(&[&server]).refusing(Gateway::OPTIONAL, way);
        let denied = ["INFO is denied", "SCAN is denied", "SUBSCRIBE is denied", "Locking works"];
        agrees(&Host::new(vec![proxy.url()]), "--node-timeout 30s", 0, &denied);
    }
}

#[test]
fn it_calls_one_address_for_several_independent_servers_unsafe() {
    let servers = start(2);
    for refused in [&[][..], Gateway::OPTIONAL] {
        let balancer = Gateway::to(&[&servers[0], &servers[1]]).refusing(refused, Refusal::Error);
        let host = Host::new(vec![balancer.url()]);
        says(
            &host,
            "doctor",
            1,
            &["several independent servers", "a node of its own", "is unsafe"],
        );
        assert!(servers.iter().all(|server| server.keys().is_empty()));
    }
}

#[test]
fn it_does_not_count_an_address_that_is_balanced_over_a_primary_and_its_replica() {
    let primary = Server::start().unwrap();
    let replica = replica_of(&primary);
    let balancer = Gateway::to(&[&primary, &replica]);
    says(&Host::new(vec![balancer.url()]), "doctor", 69, &["must lead to the primary alone"]);
}

#[test]
fn it_agrees_with_run_on_a_single_node_that_has_restarted() {
    let mut server = Server::start().unwrap();
    let host = Host::new(vec![server.url()]);
    assert!(!host.run("doctor").quiet().contains("warning"));
    server.restart().unwrap();
    says(&host, "doctor", 69, &["its vote counts in", "qlock init"]);
    assert_eq!(server.keys(), [""; 0]);
    host.run("run -w 100ms job -- true").fails(69, "its vote counts in");
    host.run("init").quiet();
    agrees(&host, "-v", 0, &["Locking works"]);
}
