//! The log says what an operator needs, once, and holds up no lock.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::{process, thread};

use log::{Level, LevelFilter, Log, Metadata, Record};
use quorumlock::ClientBuilder;

use crate::support::child::{self, Child};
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

    eventually("its return is logged", || logs::about(&node, Level::Info).len() >= earlier + 3);
    client.close();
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
    let refusal = format!("127.0.0.1:{} refused", servers[0].port());
    logs::written(&refusal, Level::Info);
    client.close();
    let records = logs::about(&refusal, Level::Info);
    assert!(records.len() == 1 && records[0].contains("OOM"), "{records:?}");
}

#[test]
fn a_drop_logs_what_release_would_report() {
    logs::record();
    let mut servers = start(1);
    let client = connect(&servers);
    let (robbed, stranded) =
        (client.mutex("log-robbed").lock().unwrap(), client.mutex("log-stranded").lock().unwrap());
    servers[0].erase("log-robbed");
    drop(robbed);
    servers[0].kill().unwrap();
    drop(stranded);
    let warnings =
        [r#"lock "log-robbed" is no longer held"#, r#"cannot release lock "log-stranded""#];
    warnings.iter().for_each(|warning| logs::written(warning, Level::Warn));
    client.close();
    assert_eq!(warnings.map(|warning| logs::about(warning, Level::Warn).len()), [1, 1]);
}

#[test]
fn an_even_count_of_nodes_gets_a_warning() {
    logs::record();
    let urls = (1..=14).map(|port| format!("127.0.0.1:{port}"));
    drop(patient(urls).lazy(true).connect().unwrap());
    assert_eq!(logs::about("14 nodes survive no more failures than 13", Level::Warn).len(), 1);
}

#[test]
fn a_policy_that_evicts_only_keys_with_an_expiry_is_not_warned_of() {
    logs::record();
    let servers = start(1);
    servers[0].run(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
    servers[0].run(&["CONFIG", "SET", "maxmemory", "1gb"]);
    let client = connect(&servers);
    let guard = client.mutex("log-evictable").lock().unwrap();
    servers[0].erase("log-evictable");
    drop(guard);
    // Lines are written in order, so the last one shows that all of them are.
    logs::written(r#""log-evictable" is no longer held"#, Level::Warn);
    assert_eq!(logs::about(&format!(":{} has maxmemory", servers[0].port()), Level::Warn), [""; 0]);
}

#[test]
fn closing_writes_the_records_that_are_left() {
    logs::record();
    let servers = start(1);
    let client = connect(&servers);
    let _guard = client.mutex("log-closed").lock().unwrap();
    client.close();
    assert_eq!(logs::about(r#"lock "log-closed" is no longer held"#, Level::Warn).len(), 1);
}

/// A logger that never returns, like one that writes to a full pipe.
struct Stuck {
    was_called: AtomicBool,
}

impl Log for Stuck {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, _: &Record<'_>) {
        self.was_called.store(true, SeqCst);
        thread::sleep(HOUR);
    }

    fn flush(&self) {}
}

#[test]
fn a_logger_that_blocks_stops_no_renewal_and_no_callback() {
    static LOGGER: Stuck = Stuck { was_called: AtomicBool::new(false) };
    if child::is_child() {
        let client = ClientBuilder::from_env().unwrap().node_timeout(AMPLE).connect().unwrap();
        let renewing = client.mutex("renewing").lease(secs(4)).lock().unwrap();
        let doomed = client.mutex("doomed").lease(secs(2)).auto_renew(false).lock().unwrap();
        let (sender, lost) = mpsc::channel();
        doomed.on_lost(move |error| sender.send(error).unwrap());
        log::set_logger(&LOGGER).unwrap();
        log::set_max_level(LevelFilter::Trace);
        child::say("holding");

        child::await_parent();
        child::say(if renewing.watch().wait_lost(secs(8)) { "lost" } else { "renewed" });
        child::say(lost.recv_timeout(AMPLE).map_or("not called", |_| "called"));
        child::say(LOGGER.was_called.load(SeqCst));
        // Dropping a guard may log on this thread.
        process::exit(0);
    }
    let mut servers = start(3);
    let mut holder = Child::spawn(&mut child::command(&servers.urls()));
    assert_eq!(holder.hear(), "holding");
    servers[2].kill().unwrap();
    holder.proceed();
    assert_eq!(holder.hear(), "renewed");
    assert_eq!(holder.hear(), "called");
    assert_eq!(holder.hear(), "true", "the logger was never called");
}
