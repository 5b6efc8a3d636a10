//! A name that has several addresses, or moves to another.

use std::net::TcpListener;

use quorumlock::testing::Server;

use crate::support::child::Names;
use crate::support::*;

/// The server's port is free on the other loopback addresses, where only these tests listen.
fn url(server: &Server) -> String {
    format!("redis://node.test:{}", server.port())
}

#[test]
fn an_address_that_is_dead_silent_or_a_replica_is_passed_over_and_each_is_named_if_all_fail() {
    Names::with(|names| {
        let server = Server::start().unwrap();
        let _silent = TcpListener::bind(("127.0.0.3", server.port())).unwrap();
        let replica = replica_of(&server);
        let _replica = Gateway::at("127.0.0.4", server.port(), &[&replica]);

        names.set(&["127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.1"]);
        let builder = patient([url(&server)]).connect_timeout(HOUR);
        works(&promptly(move || builder.connect().unwrap()));

        names.set(&["127.0.0.2", "127.0.0.4"]);
        let error = patient([url(&server)]).connect().unwrap_err();
        mentions(&error, &format!("127.0.0.2:{}: Connection refused", server.port()));
        mentions(&error, &format!("127.0.0.4:{}: is a replica", server.port()));
    });
}

#[test]
fn a_holder_follows_a_name_that_moves_while_the_old_primary_takes_writes() {
    Names::with(|names| {
        let old = Server::start().unwrap();
        let new = replica_of(&old);
        let _new = Gateway::at("127.0.0.2", old.port(), &[&new]);
        names.set(&["127.0.0.1"]);
        let client = patient([url(&old)]).connect().unwrap();
        let guard = client.mutex("job").lease(HOUR).try_lock().unwrap();
        held_on(std::slice::from_ref(&new), "job");

        new.run(&["REPLICAOF", "NO", "ONE"]);
        names.set(&["127.0.0.2"]);
        eventually("the new primary is renewed", || {
            guard.extend(2 * HOUR).unwrap();
            new.pttl("job") > 7_000_000
        });
    });
}

#[test]
fn a_trial_shows_a_name_whose_addresses_are_independent_servers() {
    Names::with(|names| {
        let servers = start(2);
        let second = Gateway::at("127.0.0.2", servers[0].port(), &[&servers[1]]);
        names.set(&["127.0.0.1", "127.0.0.2"]);
        let client = patient([url(&servers[0])]).connect().unwrap();
        assert!(client.diagnose()[0].is_balanced);

        second.move_to(&[&servers[0]]);
        let report = &client.diagnose()[0];
        assert!(report.passed_trial && !report.is_balanced, "{report:?}");
    });
}
