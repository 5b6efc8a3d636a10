//! The errors of a first day say what happened, to which node, and what to do.

use quorumlock::testing::Server;
use quorumlock::{Client, ClientBuilder, ClientSettings, Error};

use crate::support::*;

#[track_caller]
fn says(error: &Error, parts: &[&str]) {
    parts.iter().for_each(|part| mentions(error, part));
    assert!(!error.to_string().contains("hunter") && !error.is_system_refusal(), "{error}");
}

#[test]
fn each_cause_is_followed_by_its_cure_and_a_cure_is_given_once() {
    let mut servers = start(3);
    servers[..2].iter_mut().for_each(|server| server.kill().unwrap());
    let error = patient(servers.urls()).connect().unwrap_err();
    let cure = error.node_errors()[0].advice().unwrap();
    mentions(cure, "Start the server");
    assert_eq!(error.to_string().matches(cure).count(), 1, "{error}");
}

#[test]
fn a_wrong_login_database_or_kind_of_server_names_the_node_and_the_cure() {
    let open = Server::start().unwrap();
    let closed = Server::start_with(&["--requirepass", "hunter2"]).unwrap();
    let narrow =
        Server::start_with(&["--user", "default", "on", "nopass", "~a:*", "+@all"]).unwrap();
    let replica = replica_of(&open);
    for (server, login, database, cure) in [
        (&closed, "", "", "Give the password"),
        (&closed, ":hunter3@", "", "Check the user and the password"),
        (&closed, "h:hunter2@", "", "the user h in Heroku's older URLs"),
        (&open, ":hunter2@", "", "leave the password out"),
        (&open, "", "/99", "Correct the database number"),
        (&narrow, "", "", "fits the user's ACL"),
        (&replica, "", "", "List an independent primary"),
    ] {
        let node = format!("127.0.0.1:{}", server.port());
        let error = patient([format!("redis://{login}{node}{database}")]).connect().unwrap_err();
        says(&error, &[&node, cure]);
    }
}

#[test]
fn a_list_in_another_form_is_refused_with_ours() {
    for (list, cure) in [
        ("tcp://127.0.0.1:1", "write redis:// in place of tcp://"),
        ("redis+cluster://:hunter@127.0.0.1:1,127.0.0.1:2", "+ between a cluster's hosts"),
        ("redis+cluster://127.0.0.1:1,127.0.0.1:2?votes=3", "+ between a cluster's hosts"),
        ("127.0.0.1:1\nexport QLOCK_PASSWORD=hunter", "sets a variable"),
    ] {
        let error = ClientBuilder::from_list(list).lazy(true).connect().unwrap_err();
        assert!(error.is_config());
        says(&error, &[cure]);
    }
    let whole = Client::connect(["redis+cluster://127.0.0.1:1,127.0.0.1:2"]).unwrap_err();
    says(&whole, &["+ between a cluster's hosts"]);
}

#[test]
fn a_list_may_have_quotes_spaces_and_the_name_of_its_variable() {
    let servers = start(3);
    let [a, b, c] = [0, 1, 2].map(|node| servers[node].url());
    for list in [
        format!("\"{a}\"\n'{b}'\n\"{c}\","),
        format!("\"{a}\", \"{b}\", \"{c}\""),
        format!("{a} {b}\t{}", &c["redis://".len()..]),
        format!("export QLOCK_NODES={a},{b},{c}\n"),
        format!("QLOCK_NODES='{a} {b} {c}' # locks"),
    ] {
        let reports = ClientBuilder::from_list(&list).lazy(true).connect().unwrap().examine();
        let nodes: Vec<_> = reports.iter().map(|it| format!("redis://{}", it.node)).collect();
        assert_eq!(nodes, servers.urls(), "{list}");
    }
}

#[test]
fn a_semaphore_of_another_size_gives_both_sizes_and_the_way_to_change_it() {
    let servers = start(3);
    let client = connect(&servers);
    let _permit = client.semaphore("pool", 4).lock().unwrap();
    let error = client.semaphore("pool", 2).try_lock().unwrap_err();
    says(&error, &["\"pool\"", "4 permits, and not 2", "give every user the new one"]);
}

#[test]
fn a_duration_that_overflows_is_no_duration() {
    for text in ["18446744073709551615s999999999ns1ns", "18446744073709551615s 500ms 500ms"] {
        assert_eq!(ClientSettings::parse_duration(text), None);
    }
    assert_eq!(ClientSettings::parse_duration("1h 1.5m500ms500 ms"), Some(secs(3691)));
}
