//! A Sentinel group as one node.

use std::thread;

use quorumlock::testing::Server;
use quorumlock::{Client, NodeErrorKind};

use crate::support::*;

struct Group {
    primary: Server,
    replica: Server,
    sentinel: Server,
}

fn monitor(sentinel: &impl Inspect, primary: &Server) {
    sentinel.run(&["SENTINEL", "MONITOR", "locks", "127.0.0.1", &primary.port().to_string(), "1"]);
    sentinel.run(&[
        "SENTINEL",
        "SET",
        "locks",
        "down-after-milliseconds",
        "2000",
        "failover-timeout",
        "3000",
    ]);
}

impl Group {
    fn start() -> Group {
        let (primary, sentinel) = (Server::start().unwrap(), Server::start_sentinel(&[]).unwrap());
        let replica = replica_of(&primary);
        monitor(&sentinel, &primary);
        eventually("the Sentinel knows the replica", || {
            let replicas: redis::Value = sentinel.query(&["SENTINEL", "REPLICAS", "locks"]);
            format!("{replicas:?}").contains("\"ok\"")
        });
        Group { primary, replica, sentinel }
    }

    fn url(&self) -> String {
        format!("redis+sentinel://127.0.0.1:{}/locks", self.sentinel.port())
    }
}

#[test]
fn a_held_lock_and_its_waiter_follow_a_failover() {
    let mut group = Group::start();
    let client = hasty([group.url()]).outage_timeout(AMPLE).quarantine(secs(1)).connect().unwrap();
    let guard = client.mutex("job").lock().unwrap();
    held_on(std::slice::from_ref(&group.replica), "job");
    let mutex = client.mutex("job");
    let waiter = thread::spawn(move || mutex.lock().unwrap());

    group.primary.kill().unwrap();
    eventually("the replica has taken over", || guard.extend(secs(60)).is_ok());
    subscribed(std::slice::from_ref(&group.replica), "job", 1);
    let token = guard.fencing_token();
    guard.release().unwrap();
    assert!(joined(waiter).fencing_token() > token);
}

#[test]
fn an_old_primary_that_still_answers_is_left_and_its_successor_counts_as_restarted() {
    let (group, mut servers) = (Group::start(), start(2));
    let urls = [servers.urls(), vec![group.url()]].concat();
    let client = patient(&urls).connect().unwrap();
    voting(&client, std::slice::from_ref(&group.primary));
    let _held = client.mutex("held").lock().unwrap();
    let mutex = client.mutex("held");
    thread::spawn(move || mutex.lock().map(drop));
    subscribed(std::slice::from_ref(&group.primary), "held", 1);

    // The Sentinel cannot demote it, or close its clients' connections.
    group.primary.run(&["ACL", "SETUSER", "default", "-slaveof", "-replicaof", "-client"]);
    group.sentinel.run(&["SENTINEL", "FAILOVER", "locks"]);
    // The promotion closes every connection to the successor, so nothing looks at it before.
    eventually("the Sentinel names the successor", || {
        let (_, port): (String, u16) =
            group.sentinel.query(&["SENTINEL", "get-master-addr-by-name", "locks"]);
        port == group.replica.port()
    });
    eventually("the wake-ups come from the successor", || group.replica.is_listened_to());

    servers[0].kill().unwrap();
    let is_distrusted = |client: &Client| {
        let error = client.mutex("job").try_lock().unwrap_err();
        assert_eq!(kinds(&error).last(), Some(&NodeErrorKind::Restarted), "{error}");
    };
    is_distrusted(&client);
    is_distrusted(&newcomer(&urls));
    client.shutdown();
}

#[test]
fn dead_and_frozen_sentinels_are_passed_over() {
    let primary = Server::start().unwrap();
    let mut sentinels = [(); 4].map(|()| Server::start_sentinel(&[]).unwrap());
    sentinels.iter().for_each(|sentinel| monitor(sentinel, &primary));
    let hosts = sentinels.each_ref().map(|sentinel| format!("127.0.0.1:{}", sentinel.port()));
    sentinels[0].kill().unwrap();
    sentinels[1].freeze().unwrap();

    let client = Client::builder([format!("redis+sentinel://{}/locks", hosts.join("+"))]);
    let guard = client.connect_timeout(secs(4)).connect().unwrap().mutex("job").lock().unwrap();
    sentinels[2].freeze().unwrap();
    eventually("the last Sentinel is asked", || {
        let clients: String = sentinels[3].query(&["CLIENT", "LIST"]);
        guard.verify().is_ok()
            && clients.lines().any(|line| line.contains("name= ") && line.contains("cmd=sentinel"))
    });
    guard.release().unwrap();
}

#[test]
fn the_sentinels_and_the_primary_have_logins_of_their_own_and_each_mistake_is_named() {
    let primary = Server::start_with(&["--requirepass", "data"]).unwrap();
    let sentinel = Server::start_sentinel(&["--requirepass", "hunter"]).unwrap();
    let host = format!("127.0.0.1:{}", sentinel.port());
    monitor(&format!("redis://:hunter@{host}"), &primary);
    let url = format!("redis+sentinel://:data@{host}/locks/2?sentinel_pass=hunter");
    let _guard = patient([&url]).connect().unwrap().mutex("job").try_lock().unwrap();
    let data = format!("redis://:data@127.0.0.1:{}/2", primary.port());
    assert!(data.has("job"));

    data.run(&["ACL", "SETUSER", "default", "-info"]);
    for (url, cause) in [
        (url.replace("=hunter", "=hunter2"), "its Sentinel: WRONGPASS"),
        (url.replace(":data@", ""), "its primary 127.0.0.1"),
        (url.replace("/locks", "/other"), "no service of that name"),
        (format!("redis://:hunter@{host}"), "give it as redis+sentinel://"),
        (url, "may not run INFO"),
    ] {
        let error = patient([url]).connect().unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter"), "{error}");
    }
}

#[test]
fn an_address_from_behind_nat_is_named_when_it_fails_and_reached_through_the_map() {
    let (primary, sentinel) = (Server::start().unwrap(), Server::start_sentinel(&[]).unwrap());
    let mut inside = Server::start().unwrap();
    monitor(&sentinel, &inside);
    let (announced, reachable) =
        (inside.url().replace("redis://", ""), primary.url().replace("redis://", ""));
    let builder = || hasty([format!("redis+sentinel://127.0.0.1:{}/locks", sentinel.port())]);

    inside.freeze().unwrap();
    let client = builder().lazy(true).wait_out_quarantine(false).connect().unwrap();
    mentions(
        client.mutex("job").try_lock().unwrap_err(),
        &format!("its primary {announced}: timed out"),
    );
    inside.kill().unwrap();
    mentions(
        builder().connect().unwrap_err(),
        &format!("its primary {announced}: Connection refused"),
    );

    let client = builder().map_address(&announced, &reachable).connect().unwrap();
    let guard = client.mutex("job").lock().unwrap();
    assert!(primary.has("job"));
    primary.freeze().unwrap();
    mentions(guard.verify().unwrap_err(), &format!("mapped to {reachable}: timed out"));
}
