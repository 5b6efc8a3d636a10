//! A Redis Cluster as one node.

use std::thread;

use quorumlock::testing::Server;
use quorumlock::{Client, NodeErrorKind};

use crate::support::*;

const PREFIX: &str = "{locks}:";

/// Three members. The first has all slots but ours, the second has ours, and the third has none.
fn cluster() -> [Server; 3] {
    let options = [
        "--cluster-enabled",
        "yes",
        "--cluster-node-timeout",
        "5000",
        "--repl-diskless-sync-delay",
        "0",
    ];
    // A member takes a second port, which may be in use.
    let member = |()| (0..5).find_map(|_| Server::start_with(&options).ok()).unwrap();
    let members = [(); 3].map(member);
    let ours: u16 = members[0].query(&["CLUSTER", "KEYSLOT", PREFIX]);
    let rest: Vec<_> =
        (0..16384).filter(|slot| *slot != ours).map(|slot| slot.to_string()).collect();
    members[0].run(
        &["CLUSTER", "ADDSLOTS"]
            .into_iter()
            .chain(rest.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    );
    members[1].run(&["CLUSTER", "ADDSLOTS", &ours.to_string()]);
    for (from, to) in [(0, 1), (0, 2), (1, 2)] {
        members[from].run(&["CLUSTER", "MEET", "127.0.0.1", &members[to].port().to_string()]);
    }
    eventually("the cluster forms", || {
        members.iter().all(|member| {
            let info: String = member.query(&["CLUSTER", "INFO"]);
            info.contains("state:ok") && info.contains("known_nodes:3")
        })
    });
    members
}

fn url(members: &[Server]) -> String {
    let hosts: Vec<_> =
        members.iter().map(|member| format!("127.0.0.1:{}", member.port())).collect();
    format!("redis+cluster://{}", hosts.join("+"))
}

#[test]
fn every_kind_of_lock_works_through_any_member() {
    let members = cluster();
    let client = patient([members[0].url()]).prefix(PREFIX).init().unwrap();
    let guard = client.mutex_all(["a", "{b}"]).try_lock().unwrap();
    let _shares = (client.rwlock("c").read().unwrap(), client.semaphore("d", 2).lock().unwrap());
    assert!(members[1].has("{locks}:a") && client.list("*").unwrap().len() == 4);

    let other = patient([url(&members[2..])]).prefix(PREFIX).connect().unwrap().mutex("a");
    let waiter = thread::spawn(move || other.lock().unwrap());
    queued(&client, "a", 1);
    guard.extend(secs(40)).unwrap();
    guard.release().unwrap();
    joined(waiter).release().unwrap();
    assert!(client.examine()[0].denied.is_empty());
}

#[test]
fn a_cluster_is_one_vote_and_each_mistake_says_what_to_set() {
    let members = cluster();
    let each =
        patient(members.iter().map(Server::url)).prefix(PREFIX).lazy(true).connect().unwrap();
    fails_with(&[NodeErrorKind::Duplicate; 2], || each.mutex("job").try_lock().unwrap_err());

    for prefix in ["", "locks:", "{}:{locks}", "{locks"] {
        let error = patient([members[0].url()]).prefix(prefix).connect().unwrap_err();
        assert_eq!(kinds(&error), [NodeErrorKind::Unsuitable]);
        mentions(error, "set the key prefix to a hash tag, such as {locks}:");
    }
    mentions(Client::connect([url(&start(2))]).unwrap_err(), "not part of a Redis Cluster");
}

#[test]
fn a_lock_follows_its_slot_to_a_new_primary_and_past_a_dead_member() {
    let mut members = cluster();
    members[2].run(&["CLUSTER", "REPLICATE", &members[1].query::<String>(&["CLUSTER", "MYID"])]);
    let client = patient([url(&members)]).prefix(PREFIX).init().unwrap();
    let guard = client.mutex("job").lease(HOUR).try_lock().unwrap();
    eventually("the replica has the lock", || members[2].keys().contains(&"{locks}:job".into()));

    members[2].run(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    eventually("the old primary steps down", || {
        members[1].query::<String>(&["INFO"]).contains("role:slave")
    });
    members[0].kill().unwrap();
    guard.extend(2 * HOUR).unwrap();
    assert!(members[2].pttl("{locks}:job") > 7_000_000);
    assert!(client.examine()[0].quarantine_left.is_some());
}

#[test]
fn a_member_that_announces_an_address_from_behind_nat_is_named_and_reached_through_the_map() {
    let members = cluster();
    let mut nobody = Server::start().unwrap();
    nobody.kill().unwrap();
    members[1].run(&["CONFIG", "SET", "cluster-announce-port", &nobody.port().to_string()]);
    let [announced, reachable] =
        [&nobody, &members[1]].map(|at| format!("127.0.0.1:{}", at.port()));
    let builder = || patient([url(&members[..1])]).prefix(PREFIX);
    eventually("the first member points to the announced address", || builder().init().is_err());
    mentions(
        builder().connect().unwrap_err(),
        &format!("its member {announced}: Connection refused"),
    );
    works(&builder().map_address(announced, reachable).init().unwrap());
}
