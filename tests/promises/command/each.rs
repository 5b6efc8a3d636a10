//! `each` shares a list between workers and hosts.

use super::*;

fn numbers(count: usize) -> String {
    (0..count).map(|number| format!("{number:03}\n")).collect()
}

#[test]
fn hosts_do_each_item_once_as_a_job_of_its_own_and_a_later_run_does_nothing() {
    let servers = start(3);
    let (host, list) = (Host::new(servers.urls()), numbers(60));
    let script =
        r#"[ "$QLOCK_NAME" = "bill:$1" ] && echo $1 >>log && echo $QLOCK_FENCING_TOKEN >token-$1"#;
    for each in [(); 3].map(|()| host.each("bill -j 3", script, &list)) {
        mentions(each.end().exits(0), "0 failed");
    }
    mentions(
        host.each("bill", script, &list).end().exits(0),
        "0 succeeded here, 60 earlier or elsewhere",
    );
    assert_eq!(host.sorted("log"), list.lines().collect::<Vec<_>>());
    let token = host.run("history bill:007 --json").json()[0]["fencing_token"].to_string();
    assert_eq!(host.line("token-007"), token);
    assert_eq!(host.run("run --once bill:007 -- echo ran").quiet(), "");
    assert_eq!(host.run("list").quiet(), "");
}

#[test]
fn the_items_of_a_host_that_is_killed_are_done_by_the_others() {
    let servers = start(3);
    let (host, list) = (Host::new(servers.urls()), numbers(30));
    let stuck = "case $1 in 00[0-4]) echo $1 >>log; exit; esac; echo $$ >>stuck; exec sleep 60";
    let doomed = host.each("bill -j 2 --lease 3s", stuck, &list);
    eventually("both workers are stuck", || host.sorted("stuck").len() == 2);
    let script = "[ $1 = 005 -o $1 = 006 ] && for pid in $(cat stuck); do
        grep -s '^State:.[^Z]' /proc/$pid/status >>overlap; done; echo $1 >>log";
    let others = [(); 2].map(|()| host.each("bill -j 2 --lease 3s", script, &list));
    eventually("the others have begun", || host.sorted("log").len() > 10);
    doomed.signal(Signal::KILL);
    for each in others {
        each.end().exits(0);
    }
    assert_eq!(host.sorted("log"), list.lines().collect::<Vec<_>>());
    assert_eq!(host.read("overlap"), "");
    assert_eq!(host.history("bill:005")[1..], ["abandoned null"]);
}

#[test]
fn it_streams_its_input_and_a_slow_item_keeps_only_its_own_worker() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let script = format!("[ $1 = slow ] || {{ echo $1 >>log; exit; }}; {UNTIL_TOLD}");
    let mut each = host.each_waiting("list -j 2", &script);
    each.send("slow\n");
    host.line("started");
    each.send(&numbers(20));
    eventually("the others are done", || host.sorted("log").len() == 20);
    host.write("end", "");
    each.feed(b"").end().exits(0);
}

#[test]
fn as_many_items_run_at_once_as_were_asked_for_and_no_more() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let script = "mkdir in-$1; ls -d in-* | wc -l >>counts
        for _ in $(seq 1500); do [ $(wc -l <counts) -ge 4 ] && break; sleep 0.02; done; rmdir in-$1";
    host.each("list -j 4", script, numbers(12)).end().exits(0);
    assert_eq!(host.sorted("counts").last().unwrap(), "4");
}

#[test]
fn an_item_that_always_fails_has_its_attempts_on_all_hosts_together() {
    let servers = start(3);
    let (host, list) = (Host::new(servers.urls()), numbers(12));
    let script = "[ $1 != 004 ] || { echo ran >>log; exit 3; }";
    for each in [(); 3].map(|()| host.each("list -j 2 --attempts 3", script, &list)) {
        let err = each.end().exits(1);
        mentions(&err, "not done: \"list:004\"");
        assert_eq!(err.matches("not done").count(), 1, "{err}");
    }
    assert_eq!(host.sorted("log").len(), 3);
    host.run("forget list:004").quiet();
    assert_eq!(host.each("list --attempts 3", "echo $1", &list).end().out, "004\n");
}

#[test]
fn without_a_limit_an_item_that_fails_is_tried_once_in_each_run() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for _ in 0..2 {
        let each = host.each("list -j 2", "echo $1 >>log; [ $1 = good ]", "bad\ngood\nbad\n");
        mentions(each.end().exits(1), "\"list:bad\" failed: exit status 1");
    }
    assert_eq!(host.sorted("log"), ["bad", "bad", "good"]);
}

#[test]
fn a_command_that_cannot_run_ends_the_list_and_costs_no_item_an_attempt() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let each = |command: &str| {
        host.shell(&format!("seq 50 | qlock each list -j 2 --attempts 1 -- {command}"))
    };
    each("./missing").fails(127, "cannot run ./missing");
    assert!(host.run("jobs --json").json().as_array().unwrap().len() < 10);
    mentions(each("true").exits(0), "50 succeeded here");
    // Where the item is the command, only that item fails.
    let ended = host.shell("printf 'missing\\ntrue\\n' | qlock each commands -- {}");
    mentions(ended.exits(1), "1 succeeded here");
}

#[test]
fn an_item_has_no_input_and_the_priority_and_descriptors_of_the_first() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let script = "cat; nice; ls /proc/self/fd; grep -E 'SigBlk' /proc/self/status";
    let alone = Running::start(host.program("sh").args(["-c", script])).feed(b"").end().quiet();
    assert_eq!(host.each("list", script, "a\nb\nc\n").end().out, alone.repeat(3));
}

#[test]
fn bad_usage_exits_64_and_an_outage_69() {
    let mut servers = start(1);
    let host = Host::new(servers.urls());
    for (line, cause) in [
        ("list", "<COMMAND>"),
        ("list echo", "echo"),
        ("'' -- true", "name is empty"),
        ("list -j 0 -- true", "1..=1024"),
        ("list --once-per 1M -- true", "ambiguous"),
        ("list --once-per 1d --time-zone Mars/Olympus -- true", "time zone"),
        ("list --lease 0 -- true", "too short"),
    ] {
        host.shell(&format!("echo a | qlock each {line}")).fails(64, cause);
    }
    servers[0].kill().unwrap();
    host.each("list --outage-timeout 0.2", "echo ran", "a\n").end().fails(69, "is left");
}

#[test]
fn an_outage_ends_the_list_even_while_the_input_is_open_and_idle() {
    let mut servers = start(1);
    let host = Host::new(servers.urls());
    let mut each = host.each_waiting("list --outage-timeout 0.2", "true");
    each.send("before\n");
    eventually("the first is done", || host.run("check list:before --max-age 1h").code == Some(0));
    servers[0].kill().unwrap();
    each.send("after\n");
    each.end().fails(69, "the rest of the list is left");
}
