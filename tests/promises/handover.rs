//! A guard becomes a string, and a guard again in another process.

use quorumlock::Client;

use crate::support::child::{self, Child};
use crate::support::*;

#[test]
fn a_lock_outlives_its_process_as_a_string_and_is_resumed() {
    if child::is_child() {
        let guard = Client::from_env().unwrap().mutex_all([&b"a b"[..], b"\xff"]).lock().unwrap();
        return child::say(format!("{} {}", guard.fencing_token(), guard.into_string().unwrap()));
    }
    let servers = start(3);
    let mut first = Child::spawn(&mut child::command(&servers.urls()));
    first.succeeds();
    let said = first.hear();
    let (token, text) = said.split_once(' ').unwrap();

    // The order of the nodes does not matter.
    let client = patient(servers.urls().iter().rev()).connect().unwrap();
    assert!(client.mutex("a b").try_lock().unwrap_err().is_busy());
    let guard = client.resume(&format!("{text}\r\n")).unwrap();
    assert_eq!(guard.fencing_token().to_string(), token);
    guard.release().unwrap();
    assert!(client.resume(text).unwrap_err().is_lost());
    client.close();
    assert!(servers.iter().all(|server| server.query::<u32>(&["EXISTS", "a b"]) == 0));
}

#[test]
fn a_resumed_guard_keeps_its_kind_and_its_terms() {
    let servers = start(1);
    let client = connect(&servers);
    let guard = client.semaphore("pool", 1).lease(ms(1500)).min_hold(HOUR).lock().unwrap();
    let watch = guard.watch();
    let guard = client.resume(&guard.into_string().unwrap()).unwrap();
    mentions(watch.check().unwrap_err(), "handed over");
    assert!(!guard.watch().wait_lost(secs(2)));
    guard.release().unwrap();
    assert!(servers[0].pttl("pool") > 3_500_000);

    let text = client.mutex("job").max_hold(secs(20)).lock().unwrap().into_string().unwrap();
    assert!(client.resume(&text).unwrap().remaining() <= secs(20) + ms(1));
}

#[test]
fn a_lock_that_has_expired_on_a_majority_is_not_taken_again() {
    let servers = start(3);
    let client = connect(&servers);
    let text = client.mutex("job").lock().unwrap().into_string().unwrap();
    servers[..2].iter().for_each(|server| server.erase("job"));
    let sets = servers[0].calls("set");
    assert!(client.resume(&text).unwrap_err().is_lost());
    assert_eq!(servers[0].calls("set"), sets);
}

#[test]
fn a_node_that_may_yet_get_an_undo_has_no_vote_in_the_next_process() {
    let mut servers = start(3);
    let links = servers.relays().unwrap();
    let first = patient(urls(&links)).connect().unwrap();
    voting(&first, &servers);
    links[2].cut_replies();
    let text = first.mutex("job").lock().unwrap().into_string().unwrap();
    held_on(&servers, "job");
    links[2].heal();

    servers[1].kill().unwrap();
    mentions(
        patient(urls(&links)).connect().unwrap().resume(&text).unwrap_err(),
        "has no vote on it",
    );
    mentions(connect(&servers).resume(&text).unwrap_err(), "other node addresses");
}

#[test]
fn text_that_is_no_guard_of_this_client_is_refused() {
    let servers = start(1);
    let client = connect(&servers);
    let text = client.mutex("job").lock().unwrap().into_string().unwrap();
    for bad in ["", "job", &text[..text.len() - 4]] {
        mentions(client.resume(bad).unwrap_err(), "not a whole guard string");
    }
    mentions(
        patient(servers.urls()).prefix("p:").connect().unwrap().resume(&text).unwrap_err(),
        "another key prefix",
    );
    client.resume(&text).unwrap().release().unwrap();
}

#[test]
fn the_release_of_a_resumed_guard_leaves_a_tombstone_that_expires() {
    let servers = start(1);
    let client = connect(&servers);
    let text = client.mutex("job").lock().unwrap().into_string().unwrap();
    let guard = client.resume(&text).unwrap();
    let tombstone = format!("__quorumlock__:ended:{}", guard.id());
    guard.release().unwrap();
    assert!(servers[0].pttl(&tombstone) > 0);
}

#[test]
fn a_guard_is_handed_over_between_clients_that_are_far_from_the_nodes() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    links.iter().for_each(|link| link.delay(ms(300)));
    let client = || patient(urls(&links)).connect().unwrap();
    let text = client().mutex("job").lease(HOUR).lock().unwrap().into_string().unwrap();
    client().resume(&text).unwrap().release().unwrap();
    free_on(&servers, "job");
}

#[test]
fn a_guard_that_was_released_is_not_resumed_during_its_min_hold() {
    let servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    let guards = [
        client.mutex("mutex").min_hold(HOUR).lock(),
        client.rwlock("readers").min_hold(HOUR).read(),
        client.semaphore("permits", 2).min_hold(HOUR).lock(),
    ];
    for guard in guards {
        let text = guard.unwrap().into_string().unwrap();
        client.resume(&text).unwrap().release().unwrap();
        assert!(client.resume(&text).unwrap_err().is_lost());
    }
    client.close();
    for name in ["mutex", "readers", "permits"] {
        assert!(servers.iter().all(|server| server.pttl(name) > 3_500_000), "{name}");
    }
}
