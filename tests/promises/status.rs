//! Seeing who holds a lock and who waits.

use std::{process, thread};

use quorumlock::{Holder, Mode, Status};

use crate::support::*;

#[test]
fn status_shows_the_holder_its_nodes_and_the_waiters_in_order() {
    let mut servers = start(3);
    let client = connect(&servers);
    assert!(!client.status("job").unwrap().is_held());
    let _holder = client.mutex("job").label("holder").lock().unwrap();
    held_on(&servers, "job");
    let waiting = [1, 2].map(|count| {
        let lock = client.rwlock("job").label(format!("waiter {count}"));
        let waiting = thread::spawn(move || if count == 1 { lock.read() } else { lock.write() });
        queued(&client, "job", count);
        waiting
    });
    servers[1].kill().unwrap();

    let status = client.status("job").unwrap();
    let [holder] = status.holders() else { panic!("{status:?}") };
    assert_eq!(
        (status.name(), holder.label(), holder.pid()),
        (&b"job"[..], Some("holder"), Some(process::id()))
    );
    assert!(holder.expires_in().unwrap() <= secs(30));
    assert_eq!(
        status.nodes_of(holder),
        [0, 2].map(|node| format!("127.0.0.1:{}", servers[node].port()))
    );
    assert!(status.nodes()[1].error().is_some());
    let waiters: Vec<_> =
        status.waiters().iter().map(|waiter| (waiter.label().unwrap(), waiter.mode())).collect();
    assert_eq!(waiters, [("waiter 1", Mode::Read), ("waiter 2", Mode::Exclusive)]);

    client.shutdown();
    assert!(waiting.map(joined).iter().all(Result::is_err));
    servers[2].kill().unwrap();
    assert!(
        client.status("job").unwrap_err().is_unavailable()
            && client.list("*").unwrap_err().is_unavailable()
    );
}

#[test]
fn status_lists_each_reader_and_permit_holder() {
    let servers = start(3);
    let client = connect(&servers);
    let _readers = ["a", "b"].map(|label| client.rwlock("data").label(label).read().unwrap());
    let _permits = ["a", "b"].map(|label| client.semaphore("pool", 7).label(label).lock().unwrap());
    for (name, mode) in [("data", Mode::Read), ("pool", Mode::Permit(7))] {
        let status = client.status(name).unwrap();
        let mut holders: Vec<_> = status
            .holders()
            .iter()
            .map(|holder| (holder.label().unwrap(), holder.mode()))
            .collect();
        holders.sort_by_key(|(label, _)| *label);
        assert_eq!(holders, [("a", mode), ("b", mode)]);
    }
}

#[test]
fn a_key_on_a_minority_is_no_holder_but_shows_on_its_node() {
    let servers = start(3);
    servers[0].run(&["SET", "job", "left over", "PX", "60000"]);
    let client = connect(&servers);
    let status = client.status("job").unwrap();
    assert!(!status.is_held() && status.nodes()[0].holders()[0].is_foreign());
    assert!(client.list("*").unwrap().is_empty());
}

#[test]
fn list_finds_held_locks_by_pattern_under_any_prefix_and_never_uses_keys() {
    let servers = start(3);
    let client = patient(servers.urls()).prefix("[a]*:").connect().unwrap();
    for server in servers.iter() {
        server.run(&[
            "EVAL",
            "for i = 1, 2000 do redis.call('SET', '[a]*:data-' .. i, 'x') end",
            "0",
        ]);
        server.run(&["SET", "[a]*:job-foreign", "x", "PX", "60000"]);
        server.run(&["SET", "a:job-outside", "x", "PX", "60000"]);
    }
    let _guards =
        [client.mutex("job-2").lock(), client.rwlock("job-1").read(), client.mutex("other").lock()];

    let names = |pattern| {
        let listed = client.list(pattern).unwrap();
        let line = |status: &Status| {
            (String::from_utf8(status.name().to_vec()).unwrap(), status.holders()[0].is_foreign())
        };
        listed.iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(
        names("job-*"),
        [("job-1".into(), false), ("job-2".into(), false), ("job-foreign".into(), true)]
    );
    assert_eq!((names("*").len(), names("nothing").len()), (4, 0));
    assert!(servers[0].calls("keys") == 0 && servers[0].calls("scan") > 10);
}

#[test]
fn our_own_key_on_a_minority_is_a_leftover_that_is_listed_on_request() {
    let servers = start(3);
    let id = leave_over(&servers, "job");
    servers[0].run(&["SET", "foreign", "not ours", "PX", "600000"]);
    let client = connect(&servers);
    let _guard = client.mutex("other").lock().unwrap();

    let status = client.status("job").unwrap();
    let [leftover] = status.leftovers() else { panic!("{status:?}") };
    assert_eq!((leftover.id(), leftover.label()), (Some(id), Some("left over")));
    assert!(!status.is_held() && client.status("foreign").unwrap().leftovers().is_empty());

    let lines = |listed: Vec<Status>| {
        let line = |status: &Status| {
            let name = status.name().escape_ascii();
            format!("{name} {} {}", status.holders().len(), status.leftovers().len())
        };
        listed.iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(lines(client.list("*").unwrap()), ["other 1 0"]);
    assert_eq!(lines(client.scan("*", |_| ()).unwrap()), ["job 0 1", "other 1 0"]);
    assert_eq!(lines(client.scan("j*", |_| ()).unwrap()), ["job 0 1"]);
}

#[test]
fn a_leftover_is_shown_beside_the_holder() {
    let servers = start(3);
    let id = leave_over(&servers, "job");
    let client = connect(&servers);
    let guard = client.mutex("job").lock().unwrap();
    let status = client.status("job").unwrap();
    let ids = |holders: &[Holder]| holders.iter().flat_map(Holder::id).collect::<Vec<_>>();
    assert_eq!((ids(status.holders()), ids(status.leftovers())), (vec![guard.id()], vec![id]));
}

#[test]
fn a_lock_does_not_count_as_free_when_one_node_of_its_bare_majority_has_restarted() {
    let mut servers = start(3);
    let holder = connect(&servers);
    voting(&holder, &servers);
    holder.mutex("job").lease(HOUR / 2).try_lock().unwrap().into_string().unwrap();
    held_on(&servers, "job");
    holder.close();
    servers[2].erase("job");
    servers[1].restart().unwrap();

    let client = patient(servers.urls()).quarantine(HOUR).connect().unwrap();
    eventually("all three nodes answer in time", || {
        let is_free = client.is_free("job");
        assert!(!matches!(is_free, Ok(true)));
        is_free.is_err_and(|error| {
            error.resumes_in().is_some() && error.to_string().contains("one node has its key")
        })
    });
    eventually("another name is free", || matches!(client.is_free("other"), Ok(true)));
}
