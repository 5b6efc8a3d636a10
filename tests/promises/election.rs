//! Who leads.

use std::thread;

use quorumlock::{CancelToken, Leader};

use crate::support::*;

fn value(leader: Option<Leader>) -> Option<String> {
    leader.map(|leader| leader.value().to_owned())
}

#[test]
fn an_observer_sees_each_leader_and_what_it_proclaims_and_joins_no_queue() {
    let servers = start(3);
    let (client, stop) = (connect(&servers), CancelToken::new());
    let election = connect(&servers).election("boss").cancel_on(&stop);
    let mut changes = election.observe();
    let mut next = || changes.next().unwrap().unwrap();
    assert!(next().is_none());

    let first = client.election("boss").campaign("one \u{1b} two").unwrap();
    let leader = next().unwrap();
    assert_eq!((leader.fencing_token(), leader.value()), (first.fencing_token(), "one \u{1b} two"));
    assert!(leader.holder().program().unwrap().starts_with("promises"));
    first.proclaim("").unwrap();
    assert_eq!(value(election.leader().unwrap()).as_deref(), Some(""));
    assert_eq!(value(next()).as_deref(), Some(""));

    assert!(election.try_campaign("no").unwrap_err().is_busy());
    let rival = election.clone();
    let second = thread::spawn(move || rival.campaign("second").unwrap());
    queued(&client, "boss", 1);
    first.resign().unwrap();
    let second = joined(second);
    assert!(next().unwrap().fencing_token() > leader.fencing_token());
    drop(second);
    assert!(next().is_none());
    eventually("nothing is left", || servers.iter().all(|server| server.keys() == [COUNTERS]));

    stop.cancel();
    assert!(changes.next().unwrap().unwrap_err().is_cancelled() && changes.next().is_none());
}

#[test]
fn an_old_leader_on_a_stale_node_is_never_reported_after_a_newer_one() {
    let servers = start(3);
    let (stale, _links) = partitioned(&servers, &[0, 1]);
    let _old = stale.election("boss").lease(HOUR).campaign("old").unwrap();
    servers[1].erase("boss");
    let (fresh, _links) = partitioned(&servers, &[1, 2]);
    let new = fresh.election("boss").campaign("new").unwrap();

    let (observer, _links) = partitioned(&servers, &[0, 2]);
    let election = observer.election("boss");
    eventually("the new leader shows", || {
        election.leader().is_ok_and(|leader| value(leader).unwrap() == "new")
    });
    new.resign().unwrap();
    eventually("nobody leads", || election.leader().is_ok_and(|leader| leader.is_none()));
    // The key that is left would pass for a leader's.
    assert!(observer.peek("boss").unwrap().is_held());
}

#[test]
fn a_plain_holder_is_no_leader_and_a_long_value_is_refused() {
    let servers = start(1);
    let client = connect(&servers);
    let election = client.election("boss");
    let guard = client.mutex("boss").lock().unwrap();
    assert!(election.leader().unwrap().is_none());
    mentions(election.campaign(&"x".repeat(1025)).unwrap_err(), "the limit is 1024");
    drop(guard);
    assert!(election.campaign("").unwrap().proclaim(&"x".repeat(1025)).unwrap_err().is_config());
}
