//! A request that timed out may still run, and its reply may still come.

use std::thread;

use quorumlock::NodeErrorKind;

use crate::support::*;

#[test]
fn a_late_reply_is_never_taken_for_another_requests() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = hasty([link.url()]).connect().unwrap();
    voting(&client, &servers);
    servers[0].run(&["SET", "taken", "by another"]);

    link.cut_replies();
    assert_eq!(kinds(&client.mutex("free").try_lock().unwrap_err()), [NodeErrorKind::Timeout]);
    link.heal();
    assert!(client.mutex("taken").try_lock().unwrap_err().is_busy());
    client.mutex("free").try_lock().unwrap().release().unwrap();
}

#[test]
fn an_acquire_that_runs_after_its_timeout_is_undone_by_what_follows_it() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = hasty([link.url()]).connect().unwrap();
    voting(&client, &servers);

    // The client is gone before the acquire arrives, so only the same connection can undo it.
    link.stall();
    assert!(client.mutex("job").lease(HOUR).try_lock().unwrap_err().is_unavailable());
    drop(client);
    let sets = servers[0].calls("set");
    link.heal();
    eventually("the acquire has run", || servers[0].calls("set") > sets);
    free_on(&servers, "job");
}

#[test]
fn an_acquire_whose_undo_was_lost_does_not_block_the_retry() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = hasty([link.url()]).connect().unwrap();
    voting(&client, &servers);
    let mutex = client.mutex("job").lease(HOUR);

    link.cut_replies();
    thread::scope(|scope| {
        let attempt = scope.spawn(|| mutex.try_lock());
        held_on(&servers, "job");
        link.cut();
        assert!(attempt.join().unwrap().unwrap_err().is_unavailable());
    });
    link.disconnect();
    link.heal();
    mutex.try_lock().unwrap().release().unwrap();
}

#[test]
fn an_acquire_is_never_sent_twice_and_each_round_has_a_new_identity() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = patient([link.url()]).connect().unwrap();
    voting(&client, &servers);

    link.cut_replies();
    let attempt = thread::spawn(move || client.mutex("job").try_lock());
    held_on(&servers, "job");
    let first = servers[0].get("job").unwrap();
    link.disconnect();
    link.heal();

    let _guard = attempt.join().unwrap().unwrap();
    let id = |value: &str| value.split(' ').nth(1).unwrap().to_owned();
    assert_ne!(id(&servers[0].get("job").unwrap()), id(&first));
}

#[test]
fn a_node_that_was_sent_an_undo_never_counts_for_that_lock() {
    let mut servers = start(3);
    let links = servers.relays().unwrap();
    let client = hasty(urls(&links)).connect().unwrap();
    voting(&client, &servers);

    // The acquire and its undo are on their way to node 2, and may arrive at any time.
    links[2].stall();
    let guard = client.mutex("job").auto_renew(false).try_lock().unwrap();
    voting(&client, &servers);
    servers[1].kill().unwrap();
    let error = guard.extend(secs(60)).unwrap_err();
    assert!(error.is_unavailable() && guard.remaining() < secs(30));
    mentions(error, "has no vote on it");
}

#[test]
fn an_extend_that_timed_out_is_not_undone() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = hasty([link.url()]).connect().unwrap();
    let guard = client.mutex("job").try_lock().unwrap();

    link.cut_replies();
    assert!(guard.extend(HOUR).unwrap_err().is_unavailable());
    link.heal();
    voting(&client, &servers);
    assert!(connect(&servers).mutex("job").try_lock().unwrap_err().is_busy());
    guard.verify().unwrap();
}

#[test]
fn an_extend_that_arrives_after_the_release_does_not_bring_the_lock_back() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = hasty([link.url()]).connect().unwrap();
    let guard = client.mutex("job").try_lock().unwrap();

    link.stall();
    assert!(guard.extend(secs(60)).unwrap_err().is_unavailable());
    guard.release().unwrap();
    let calls = servers[0].calls("evalsha");
    link.heal();
    eventually("the extend has run", || servers[0].calls("evalsha") > calls);

    let [tombstone, counters] = &servers[0].keys()[..] else { panic!("{:?}", servers[0].keys()) };
    assert!(tombstone.starts_with("__quorumlock__:ended:") && counters == COUNTERS);
    assert!((1..62_000).contains(&servers[0].pttl(tombstone)));
}

#[test]
fn an_extend_that_a_frozen_node_reads_after_the_lease_keeps_the_lock_for_one_lease_at_most() {
    let servers = start(1);
    let client = hasty(servers.urls()).connect().unwrap();
    let guard = client.mutex("job").lease(secs(3)).auto_renew(false).lock().unwrap();

    // The client is gone before the node thaws, so no release and no tombstone can follow.
    servers[0].freeze().unwrap();
    assert!(guard.extend(secs(3)).is_err() && guard.release().is_err());
    client.close();
    thread::sleep(secs(3));
    servers[0].thaw().unwrap();
    eventually("all that was sent has run", || servers[0].stat("connected_clients") == 1);

    // The node cannot tell its pause from a step of its clock, so it may believe the extend's.
    // The extend has asked for a little more than 3 s, to cover the drift and its round trip.
    assert!(servers[0].pttl("job") <= 3100);
    free_on(&servers, "job");
    connect(&servers).mutex("job").try_lock().unwrap().release().unwrap();
}

#[test]
fn an_extend_that_arrives_after_the_lease_was_seen_to_end_does_not_bring_the_lock_back() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = hasty([link.url()]).connect().unwrap();
    let guard = client.mutex("job").lease(secs(3)).auto_renew(false).lock().unwrap();

    // No release and no tombstone follow.
    link.stall();
    assert!(guard.extend(secs(3)).is_err());
    link.cut();
    assert!(guard.release().is_err());
    client.close();
    free_on(&servers, "job");
    connect(&servers).mutex("job").try_lock().unwrap().release().unwrap();

    let calls = servers[0].calls("evalsha");
    link.heal();
    eventually("the extend has run", || servers[0].calls("evalsha") > calls);
    eventually("all that was sent has run", || servers[0].stat("connected_clients") == 1);
    assert!(!servers[0].has("job"));
}

#[test]
fn an_extend_that_another_clients_release_overtook_does_not_bring_the_lock_back() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let extender = patient(urls(&links)).connect().unwrap();
    voting(&extender, &servers);
    let guard = extender.mutex("job").lease(HOUR).try_lock().unwrap();
    held_on(&servers, "job");
    let text = guard.into_string().unwrap();
    let guard = extender.resume(&text).unwrap();
    voting(&extender, &servers);

    links[2].stall();
    guard.extend(HOUR).unwrap();
    guard.into_string().unwrap();
    let releaser = patient(urls(&links)).connect().unwrap();
    voting(&releaser, &servers);
    releaser.resume(&text).unwrap().release().unwrap();
    free_on(&servers, "job");

    links[2].heal();
    voting(&extender, &servers);
    assert!(!servers[2].has("job"));
}

#[test]
fn a_renewal_in_flight_at_release_leaves_the_lock_released() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let client = patient(urls(&links)).connect().unwrap();
    voting(&client, &servers);
    let guard = client.mutex("job").lease(secs(6)).try_lock().unwrap();
    held_on(&servers, "job");
    // A lane that still waits for a reply would send no renewal.
    voting(&client, &servers);

    links.iter().for_each(|link| link.cut());
    eventually("a renewal is on its way", || links.iter().all(|link| link.undelivered() > 0));
    let watch = guard.watch();
    let releasing = thread::spawn(move || guard.release());
    assert!(watch.wait_lost(AMPLE));
    links.iter().for_each(|link| link.heal());
    releasing.join().unwrap().unwrap();
    client.close();
    assert!(servers.iter().all(|server| server.keys() == [COUNTERS]));
}

#[test]
fn an_acquire_that_outlasts_its_lease_gives_no_guard() {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let client = patient(urls(&links)).connect().unwrap();
    voting(&client, &servers);
    links.iter().for_each(|link| link.delay(ms(400)));
    let error = client.mutex("job").lease(ms(200)).try_lock().unwrap_err();
    assert!(error.is_unavailable());
    mentions(error, "longer than its lease");
}

#[test]
fn validity_counts_from_before_the_request() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let client = patient([link.url()]).drift_factor(0.1).connect().unwrap();
    link.delay(ms(400));
    let guard = client.mutex("job").lease(secs(20)).try_lock().unwrap();
    assert!(guard.remaining() <= secs(18) - ms(402));
}
