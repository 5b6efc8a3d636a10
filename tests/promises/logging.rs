//! The log says what an operator needs, once.

use log::Level;

use crate::support::*;

#[test]
fn a_node_that_is_down_is_logged_once_and_so_is_its_return() {
    logs::record();
    let mut servers = start(3);
    let client = connect(&servers);
    voting(&client, &servers);
    let node = format!("node 127.0.0.1:{} ", servers[2].port());
    let earlier = logs::about(&node, Level::Info).len();

    servers[2].kill().unwrap();
    (0..2000).for_each(|_| drop(client.mutex("job").try_lock().unwrap()));
    servers[2].restart().unwrap();
    voting(&client, &servers);

    let records = logs::about(&node, Level::Info);
    let [down, restarted, up] = &records[earlier..] else { panic!("{records:?}") };
    mentions(down, "is down: ");
    mentions(restarted, "has restarted");
    mentions(up, "is up again");
}

#[test]
fn a_node_that_keeps_refusing_is_warned_of_once() {
    logs::record();
    let servers = start(1);
    let client = connect(&servers);
    servers[0].run(&["CONFIG", "SET", "maxmemory", "1"]);
    (0..200).for_each(|_| assert!(client.mutex("job").try_lock().is_err()));
    let records = logs::about(&format!("127.0.0.1:{} refused", servers[0].port()), Level::Info);
    assert!(records.len() == 1 && records[0].contains("OOM"), "{records:?}");
}

#[test]
fn a_drop_logs_what_release_would_report() {
    logs::record();
    let mut servers = start(1);
    let client = connect(&servers);
    let (robbed, stranded) =
        (client.mutex("log-robbed").lock().unwrap(), client.mutex("log-stranded").lock().unwrap());
    servers[0].run(&["DEL", "log-robbed"]);
    drop(robbed);
    servers[0].kill().unwrap();
    drop(stranded);
    assert_eq!(logs::about(r#"lock "log-robbed" is no longer held"#, Level::Warn).len(), 1);
    assert_eq!(logs::about(r#"cannot release lock "log-stranded""#, Level::Warn).len(), 1);
}

#[test]
fn an_even_count_of_nodes_gets_a_warning() {
    logs::record();
    let urls = (1..=14).map(|port| format!("127.0.0.1:{port}"));
    drop(patient(urls).lazy(true).connect().unwrap());
    assert_eq!(logs::about("14 nodes survive no more failures than 13", Level::Warn).len(), 1);
}
