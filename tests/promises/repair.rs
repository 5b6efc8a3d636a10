//! Repair brings a node up to date, and changes nothing else.

use std::thread;

use quorumlock::{Client, NodeErrorKind};

use crate::support::*;

fn counts(client: &Client) -> Vec<[usize; 3]> {
    let repair = client.repair().unwrap();
    assert!(repair.is_complete(), "{repair:?}");
    repair.nodes().iter().map(|node| [node.locks(), node.counters(), node.records()]).collect()
}

#[test]
fn locks_counters_and_records_outlive_a_rolling_restart() {
    let mut servers = start(3);
    let client = connect(&servers);
    client.mutex("long").lock().unwrap().release().unwrap();
    free_on(&servers, "long");
    servers.iter().for_each(|server| server.set_counters("8000000000000000"));
    let strings = [
        client.mutex("long").lease(2 * HOUR).program("deploy").lock(),
        client.rwlock("shared").lease(HOUR).read(),
        client.rwlock("shared").lease(HOUR).read(),
        client.semaphore("pool", 2).lease(HOUR).lock(),
    ];
    let strings = strings.map(|guard| guard.unwrap().into_string().unwrap());
    client.mutex_all(["mark-1", "mark-2"]).min_hold(HOUR).lock().unwrap().release().unwrap();
    let broken = client.mutex("broken").lease(HOUR).lock().unwrap().into_string().unwrap();
    client.force_release("broken").reason("stuck").run().unwrap();
    client.once("job").begin().unwrap().unwrap().succeed().unwrap();
    free_on(&servers, "job");

    counts(&client);
    for node in 0..3 {
        servers[node].restart().unwrap();
        let repaired = counts(&client);
        assert!(matches!(repaired[node], [7, 6..=99, 1]), "{repaired:?}");
        assert_eq!(counts(&client), [[0; 3]; 3]);
    }

    assert!(servers.iter().all(|server| (7_000_000..7_260_000).contains(&server.pttl("long"))));
    assert_eq!(client.status("long").unwrap().holders()[0].program(), Some("deploy"));
    assert!(client.status("mark-2").unwrap().holders()[0].is_min_hold_mark());
    assert_eq!(client.resume(&broken).unwrap_err().break_reason(), Some("stuck"));
    assert!(client.once("job").begin().unwrap().is_none());

    // A guard that is resumed is not known to be valid, so it waits for the quarantine like a newcomer.
    assert!(client.resume(&strings[0]).unwrap_err().resumes_in().is_some());
    let client = patient(servers.urls()).quarantine(ms(500)).connect().unwrap();
    client.mutex("newcomer").lease(2 * HOUR).lock().unwrap().release().unwrap();
    strings.iter().for_each(|text| client.resume(text).unwrap().release().unwrap());
    assert!(client.mutex("long").lock().unwrap().fencing_token() > 8_000_000_000_000_001);
}

#[test]
fn it_lengthens_a_key_that_missed_an_extend_and_copies_no_leftover_or_foreign_key() {
    let servers = start(3);
    let client = connect(&servers);
    leave_over(&servers, "left");
    let _guard = client.mutex("job").lease(HOUR).lock().unwrap();
    held_on(&servers, "job");
    servers[0].run(&["PEXPIRE", "job", "600000"]);
    servers[1..].iter().for_each(|server| server.run(&["SET", "foreign", "x", "PX", "600000"]));
    assert_eq!(counts(&client).iter().map(|[locks, ..]| *locks).collect::<Vec<_>>(), [1, 0, 0]);
    assert!(
        servers[0].pttl("job") > 3_000_000 && !servers[0].has("left") && !servers[0].has("foreign")
    );
}

#[test]
fn it_shortens_no_quarantine() {
    let mut servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    let stamp =
        |server: &quorumlock::testing::Server| server.query::<String>(&["HGET", COUNTERS, "stamp"]);
    servers[0].restart().unwrap();
    counts(&client);
    assert_ne!(stamp(&servers[0]), stamp(&servers[1]));
    servers[1].kill().unwrap();
    assert!(
        kinds(&client.mutex("job").try_lock().unwrap_err()).contains(&NodeErrorKind::Restarted)
    );
}

#[test]
fn a_copy_of_a_lock_that_was_released_meanwhile_is_taken_back() {
    let servers = start(3);
    voting(&connect(&servers), &servers);
    let (holder, _links) = partitioned(&servers, &[0, 1]);
    let guard = holder.mutex("job").lease(HOUR).lock().unwrap();
    let links = servers.relays().unwrap();
    // The reply to the copy is slow enough for the release to come before the second reading.
    links[2].delay(secs(2));
    let client = patient(urls(&links)).connect().unwrap();
    let repair = thread::spawn(move || client.repair().unwrap());
    eventually("the copy is there", || servers[2].has("job") || repair.is_finished());
    guard.release().unwrap();
    links[2].delay(ms(0));
    assert_eq!(joined(repair).nodes()[2].locks(), 1);
    assert!(!servers[2].has("job"));
}

#[test]
fn a_node_that_is_down_or_has_another_key_in_the_way_is_named() {
    let mut servers = start(5);
    let client = connect(&servers);
    servers[0].run(&["SET", "job", "foreign", "PX", "600000"]);
    servers[1].kill().unwrap();
    let _guard = client.mutex("job").lease(HOUR).lock().unwrap();
    let repair = client.repair().unwrap();
    let errors: Vec<_> = repair.nodes().iter().filter_map(|node| node.error()).collect();
    assert!(!repair.is_complete() && errors.len() == 2);
    mentions(errors[0], "\"job\" cannot be copied");
    assert_eq!(
        (errors[1].kind(), servers[0].get("job").unwrap()),
        (NodeErrorKind::Unreachable, "foreign".into())
    );

    servers[2..4].iter_mut().for_each(|server| server.kill().unwrap());
    assert!(client.repair().unwrap_err().is_unavailable());
}
