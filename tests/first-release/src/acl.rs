//! A server that was set up from the first release's manual still serves this build.

use quorumlock::testing::Servers;

use crate::support::*;
use crate::this::{self, Client};

const MANUAL: &str = include_str!("../../../target/first-release/library/docs/servers.md");

fn under_the_smallest_acl() -> (Servers, Client) {
    let (_, section) = MANUAL.split_once("## The smallest ACL").unwrap();
    let block = section.split("```").nth(1).unwrap().strip_prefix("text\n").unwrap();
    let servers = start();
    for server in servers.iter() {
        for line in block.lines() {
            query::<()>(server, &line.split_whitespace().collect::<Vec<_>>());
        }
    }
    let client = this::patient(servers.urls()).username("locker").password("PASSWORD");
    (servers, client.connect().unwrap())
}

#[test]
fn every_kind_is_taken_extended_waited_for_and_released() {
    let (_servers, client) = under_the_smallest_acl();
    for (kind, name) in named_kinds() {
        let guard = this::take(&client, kind, &name);
        guard.extend(2 * HOUR).unwrap();
        guard.verify().unwrap();
        this::refused(&client, Kind::Mutex, &name);

        let writer = this::join_line(&client, Kind::Mutex, &name, "writer");
        let next = this::join_line(&client, kind, &name, "next");
        guard.release().unwrap();
        joined(writer).release().unwrap();
        joined(next).release().unwrap();
    }
}

#[test]
fn a_reentrant_mutex_nests() {
    let (_servers, client) = under_the_smallest_acl();
    let outer = client.reentrant_mutex("job").try_lock_for(AMPLE).unwrap();
    client.reentrant_mutex("job").try_lock().unwrap().release().unwrap();
    this::refused(&client, Kind::Mutex, "job");
    outer.release().unwrap();
    this::take(&client, Kind::Mutex, "job").release().unwrap();
}

#[test]
fn every_kind_is_handed_over_and_forced() {
    let (_servers, client) = under_the_smallest_acl();
    for (kind, name) in named_kinds() {
        let text = this::take(&client, kind, &name).into_string().unwrap();
        let guard = client.resume(&text).unwrap();
        assert_eq!(client.force_release(&name).now().run().unwrap().len(), 1, "{kind:?}");
        assert!(guard.verify().unwrap_err().is_lost(), "{kind:?}");
    }
}

#[test]
fn min_hold_outlasts_the_release() {
    let (_servers, client) = under_the_smallest_acl();
    client.mutex("job").min_hold(HOUR).try_lock_for(AMPLE).unwrap().release().unwrap();
    this::refused(&client, Kind::Mutex, "job");
}

#[test]
fn tokens_rise_past_counters_that_are_ahead_of_the_clock() {
    let (servers, client) = under_the_smallest_acl();
    let token = this::take(&client, Kind::Mutex, "job").fencing_token();
    let ahead = advance_counters(&servers, token);
    assert!(this::take(&client, Kind::Mutex, "job").fencing_token() > ahead);
}
