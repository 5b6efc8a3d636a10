//! Nodes that have replicas: `min_replicas`, and a replica that takes over.

use quorumlock::testing::Server;
use quorumlock::{Client, NodeErrorKind};

use crate::support::*;

fn pair() -> (Server, Server) {
    let primary = Server::start().unwrap();
    let replica = replica_of(&primary);
    (primary, replica)
}

#[test]
fn a_lock_that_a_replica_confirmed_outlives_its_primary() {
    let (mut primary, replica) = pair();
    let client = patient([primary.url()]).min_replicas(1).connect().unwrap();
    let guard = client.mutex("job").try_lock().unwrap();
    primary.kill().unwrap();
    replica.run(&["REPLICAOF", "NO", "ONE"]);
    let busy = newcomer([replica.url()]).mutex("job").try_lock().unwrap_err();
    assert_eq!(busy.holder().unwrap().id(), Some(guard.id()));
}

#[test]
fn a_grant_or_a_renewal_that_too_few_replicas_have_does_not_count() {
    let (primary, replica) = pair();
    let url = format!("{}?min_replicas=1", primary.url());
    let client = Client::builder([url]).node_timeout(secs(2)).connect().unwrap();
    let guard = client.mutex("held").auto_renew(false).lock().unwrap();
    replica.freeze().unwrap();

    assert_eq!(kinds(&client.mutex("job").try_lock().unwrap_err()), [NodeErrorKind::Unreplicated]);
    free_on(std::slice::from_ref(&primary), "job");
    assert_eq!(kinds(&guard.extend(HOUR).unwrap_err()), [NodeErrorKind::Unreplicated]);
    // The primary has the hour, so this one writes nothing, and on a connection that has written nothing.
    primary.run(&["CLIENT", "KILL", "TYPE", "normal"]);
    assert_eq!(kinds(&guard.extend(secs(600)).unwrap_err()), [NodeErrorKind::Unreplicated]);
    assert!(guard.remaining() < secs(30));
    assert_eq!(client.examine()[0].error.as_ref().unwrap().kind(), NodeErrorKind::Unreplicated);

    guard.release().unwrap();
    replica.thaw().unwrap();
    client.mutex("job").lock().unwrap().release().unwrap();
}

#[test]
fn a_promoted_replica_counts_as_restarted_even_to_a_new_client() {
    let servers = start(3);
    let standby = &servers[0];
    standby.run(&["REPLICAOF", "127.0.0.1", &servers[2].port().to_string()]);
    standby.run(&["REPLICAOF", "NO", "ONE"]);
    servers[2].freeze().unwrap();

    let newcomer = || hasty(servers.urls()).quarantine(secs(3)).connect().unwrap();
    let try_lock = || newcomer().mutex("job").lease(secs(3)).try_lock();
    assert_eq!(kinds(&try_lock().unwrap_err()), [NodeErrorKind::Restarted, NodeErrorKind::Timeout]);
    // The quarantine counts from the first client's visit, and not from each one's own.
    eventually("a new client trusts it", || try_lock().is_ok());
}
