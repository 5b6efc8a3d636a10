//! When the system refuses a thread, a call works without it or says so.

use std::{env, process, thread};

use quorumlock::{Client, ClientBuilder, Error};

use crate::support::child::{self, Child};
use crate::support::*;

fn wait_for_a_lock(client: &Client) -> Result<(), Error> {
    let name = format!("job-{}", process::id());
    let _first = client.mutex(&name).lease(ms(500)).auto_renew(false).lock()?;
    client.mutex(&name).lock()?.release()
}

/// In the child: makes each call, and says whether a thread was still to be had after them.
fn call_and_report() {
    // A call that waits for a worker that has died outlasts the parent's patience.
    let builder = ClientBuilder::from_env().unwrap().node_timeout(HOUR).connect_timeout(HOUR);
    let mut errors = Vec::new();
    let client = builder.connect().inspect_err(|error| errors.push(error.to_string())).ok();
    if let Some(client) = &client {
        errors.extend(wait_for_a_lock(client).err().map(|error| error.to_string()));
        match client.status("job") {
            Ok(status) => errors
                .extend(status.nodes().iter().filter_map(|node| Some(node.error()?.to_string()))),
            Err(error) => errors.push(error.to_string()),
        }
    }
    errors.iter().for_each(|error| mentions(error, "thread"));
    let had_enough = thread::Builder::new().spawn(|| ()).is_ok();
    assert!(!had_enough || errors.is_empty(), "{errors:?}");

    child::Threads::come_back();
    client.inspect(reaches_every_node);
    child::say(had_enough);
}

/// A majority would hide a worker that has died.
fn reaches_every_node(client: &Client) {
    let (name, urls) = (format!("roll-call-{}", process::id()), env::var("QLOCK_NODES").unwrap());
    eventually("each node votes", || {
        let Ok(_guard) = client.mutex(&name).try_lock() else { return false };
        thread::sleep(ms(10));
        urls.split(',').all(|url| url.to_owned().has(&name))
    });
    eventually("each node sends wake-ups", || {
        wait_for_a_lock(client).is_ok()
            && urls.split(',').all(|url| url.to_owned().is_listened_to())
    });
}

#[test]
fn whichever_thread_is_the_first_to_be_refused_no_call_hangs_and_no_worker_dies() {
    if child::is_child() {
        return call_and_report();
    }
    let (servers, threads) = (start(3), child::Threads::new());
    let enough = (0..100).find(|count| {
        println!("with {count} threads");
        let mut caller = Child::spawn(threads.allow(*count, &mut child::command(&servers.urls())));
        caller.succeeds();
        caller.hear() == "true"
    });
    assert!(enough.unwrap() > servers.len());
}
