//! `acquire`, `extend` and `release`.

use super::*;

#[test]
fn a_script_holds_a_lock_across_steps() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let guard = host.run("acquire job --lease 1m").quiet().trim().to_owned();
    host.run("acquire -n job").fails(75, "busy");

    assert_eq!(host.run(&format!("extend {guard} --lease 1h")).quiet(), "");
    host.run(&format!("extend {guard}")).quiet();
    assert!(servers.iter().filter(|server| server.pttl("job") > 3_000_000).count() >= 2);

    host.run(&format!("release {guard}")).quiet();
    host.run(&format!("release {guard}")).fails(76, "no longer held");
    let next = host.run("acquire -n job --json").json();
    assert_eq!(host.run("status job --json").json()["holders"][0]["id"], next["id"]);
    assert!(next["fencing_token"].as_u64().unwrap() > 0);
}

#[test]
fn a_step_after_the_lease_exits_76_and_leaves_the_next_holder_alone() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let guard = host.run("acquire job --lease 1s").quiet().trim().to_owned();
    let next = connect(&servers).mutex("job").try_lock_for(AMPLE).unwrap();
    host.run(&format!("extend {guard}")).fails(76, "no longer held");
    host.run(&format!("release {guard}")).fails(76, "no longer held");
    next.release().unwrap();
}

#[test]
fn a_name_or_nothing_in_place_of_a_guard_exits_64() {
    let servers = start(1);
    for line in ["release job", "extend ", "release qlg1.7"] {
        Host::new(servers.urls()).run(line).fails(64, "guard");
    }
}

#[test]
fn a_lock_whose_guard_cannot_be_written_is_released() {
    let servers = start(1);
    Host::new(servers.urls()).shell("qlock acquire job >/dev/full").fails(71, "released");
    assert!(!servers[0].has("job"));
}

/// A timeout that a busy test machine does not set off.
const PATIENT: &str = "--node-timeout 20s";

#[test]
fn the_steps_work_on_nodes_that_are_far_away() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    links.iter().for_each(|link| link.delay(ms(150)));
    let host = Host::new(urls(&links));
    let guard = host.run(&format!("acquire job --lease 1h {PATIENT}")).quiet().trim().to_owned();
    host.run(&format!("extend {guard} {PATIENT}")).quiet();
    host.run(&format!("release {guard} {PATIENT}")).quiet();
    free_on(&servers, "job");
}

#[test]
fn a_release_leaves_nothing_on_a_node_that_is_slower_to_connect_than_the_others() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let client = patient(urls(&links)).connect().unwrap();
    voting(&client, &servers);
    let guard = client.mutex("job").lease(HOUR).lock().unwrap();
    held_on(&servers, "job");
    let guard = guard.into_string().unwrap();

    links[2].delay(secs(1));
    Host::new(urls(&links)).run(&format!("release {guard} {PATIENT}")).quiet();
    assert!(!servers.iter().any(|server| server.has("job")));
}

#[test]
fn a_release_straight_after_the_acquire_leaves_no_key() {
    let servers = start(5);
    let host = Host::new(servers.urls());
    for number in 0..40 {
        let acquire = format!("qlock acquire job-{number} --lease 1h {PATIENT}");
        host.shell(&format!("qlock release $({acquire}) {PATIENT}")).quiet();
    }
    for server in servers.iter() {
        assert_eq!(server.query::<Vec<String>>(&["KEYS", "job-*"]), [""; 0]);
    }
}
