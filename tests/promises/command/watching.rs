//! `watch` and `wait`.

use serde_json::{Value, json};

use super::*;

/// Waits until the last whole line that `watch` has printed is as wanted.
#[track_caller]
fn shows(watch: &Running, is_wanted: impl Fn(&Value) -> bool) {
    eventually("the change is printed", || {
        let out = watch.written("out");
        let last = out.lines().next_back().filter(|_| out.ends_with('\n'));
        last.is_some_and(|line| is_wanted(&serde_json::from_str(line).unwrap()))
    });
}

#[test]
fn watch_prints_each_change_and_no_more_also_with_a_node_frozen() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let watch = host.qlock(&["watch", "job", "--json", "--node-timeout", "10s"]);
    shows(&watch, |lock| lock["held"] == json!(false));
    let _job =
        host.job("job --lease 3s", &format!("echo $QLOCK_FENCING_TOKEN >token; {UNTIL_TOLD}"));
    let token: u64 = host.line("token").parse().unwrap();
    shows(&watch, |lock| lock["holders"][0]["fencing_token"] == json!(token));

    // It outlasts a renewal, which is no change.
    let lines = watch.written("out");
    host.run("wait -w 1.5 job").fails(75, "is held by");
    assert_eq!((watch.written("out"), servers[0].places("job")), (lines, Vec::new()));

    servers[0].freeze().unwrap();
    let _waiter = host.job("job --label next", "true");
    shows(&watch, |lock| lock["waiters"][0]["label"] == json!("next"));
    host.write("end", "");
    shows(&watch, |lock| lock["held"] == json!(false) && lock["waiters"] == json!([]));
}

#[test]
fn watch_reports_an_outage_and_goes_on_after_it() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let watch = Host::new(vec![link.url()]);
    let watch = watch.qlock(&["watch", "job"]);
    eventually("it begins", || watch.written("out").contains("\"job\" is free\n"));
    link.cut();
    eventually("it reports", || watch.written("err").contains("cannot read the lock"));
    let _guard = connect(&servers).mutex("job").label("the first").lock().unwrap();
    link.heal();
    eventually("it goes on", || watch.written("out").contains("(the first)"));
}

#[test]
fn watch_ends_when_its_reader_has_seen_enough() {
    let servers = start(1);
    mentions(Host::new(servers.urls()).shell("qlock watch job | head -n 1").quiet(), "is free");
}

#[test]
fn wait_returns_when_the_lock_is_free_and_takes_nothing() {
    let mut servers = start(1);
    let host = Host::new(servers.urls());
    host.run("wait job").quiet();
    assert!(!servers[0].keys().iter().any(|key| key.contains("job")));
    let guard = connect(&servers).mutex("job").lock().unwrap();
    let mut wait = host.qlock(&["wait", "-v", "job"]);
    eventually("it waits", || wait.written("err").contains("is held by"));
    host.run("wait -w 0.3 job").fails(75, "is held by");
    assert!(wait.child.try_wait().unwrap().is_none() && servers[0].places("job").is_empty());
    drop(guard);
    assert_eq!(wait.end().code, Some(0));

    servers[0].kill().unwrap();
    host.run("wait job --outage-timeout 0.3").fails(69, "cannot read");
    host.run("watch job").fails(69, "cannot read");
}

#[test]
fn wait_does_not_take_a_server_that_has_forgotten_the_lock_to_mean_that_it_is_free() {
    for count in [1, 3] {
        let mut servers = start(count);
        let host = Host::new(servers.urls());
        host.run("acquire --lease 1h job").quiet();
        servers.iter_mut().for_each(|server| server.restart().unwrap());
        host.run("wait -w 0.3 --quarantine 1h --node-timeout 10s job")
            .fails(69, "may have forgotten");

        // A quarantine is no outage, so the wait goes on until it is over.
        let line = "wait --quarantine 1h --outage-timeout 1ms --node-timeout 10s job";
        let wait = host.qlock(&line.split(' ').collect::<Vec<_>>());
        eventually("the wait is announced", || wait.written("err").contains("qlock init"));
        host.run("init --force --node-timeout 10s").quiet();
        let ended = wait.end();
        assert_eq!(
            (ended.code, ended.err.matches("qlock init").count()),
            (Some(0), 1),
            "{ended:?}"
        );
    }
}

#[test]
fn wait_tells_a_user_who_may_not_write_why_it_cannot_trust_a_server() {
    let mut servers = start(1);
    servers[0].restart().unwrap();
    servers[0].run(&["ACL", "SETUSER", "default", "-hset"]);
    let ended = Host::new(servers.urls()).run("wait --node-timeout 10s job");
    mentions(ended.fails(69, "cannot tell").err.to_lowercase(), "hset");
}
