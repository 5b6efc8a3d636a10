//! Mistakes and mishaps end with the right status, and a message that names the cause.

use super::*;

const PATIENT: &str = "--node-timeout 10s";

#[test]
fn a_pattern_in_place_of_a_name_is_pointed_to_the_command_that_takes_one() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.run(&format!("run --record bill[1] {PATIENT} -- true")).quiet();
    mentions(host.run("history bill*").exits(0), "qlock jobs PATTERN");
    mentions(host.run("check bill* --max-age 1h").exits(1), "qlock jobs PATTERN");
    mentions(host.run("forget bill*").exits(0), "qlock jobs PATTERN");
    mentions(host.run("status bill*").exits(0), "qlock list PATTERN");
    host.run("check bill[1] --max-age 1h").quiet();
}

#[test]
fn input_that_is_too_large_exits_64_and_takes_no_lock() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.run("run job --lease=18446744073709551615s999999999ns1ns -- true").fails(64, "--lease");
    let run = |count| {
        let names: Vec<_> = (0..count).map(|number| format!("{number:01024}")).collect();
        host.run(&format!("run {PATIENT} {} -- true", names.join(" ")))
    };
    run(256).fails(64, "QLOCK_NAME");
    assert_eq!(servers[0].keys(), [""; 0]);
    run(127).quiet();
}

#[test]
fn acquire_keeps_no_lock_if_its_output_is_closed() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.shell("qlock acquire job >&-").fails(71, "output is closed");
    assert!(!servers[0].has("job"));
    host.shell(&format!("qlock acquire job {PATIENT} >/dev/null")).quiet();
}

#[test]
fn a_job_finds_closed_the_streams_that_were_closed() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write(
        "look",
        "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && open=$open$n; done; echo $open >open",
    );
    for (closing, open) in [(">&-", "02"), ("<&- 2>&-", "1"), ("", "012")] {
        host.shell(&format!("qlock run job {PATIENT} -- sh -c '. ./look' {closing}")).quiet();
        assert_eq!(host.line("open"), open);
    }
}

#[test]
fn what_the_system_refuses_exits_71_and_a_name_that_only_sounds_like_it_does_not() {
    let mut servers = start(1);
    let host = Host::new(servers.urls());
    let threads = child::Threads::new();
    let ended = Running::start(threads.allow(0, host.program(QLOCK).arg("list"))).end();
    ended.fails(71, "limit on threads");

    let folder = child::build("entropy");
    let mut command = host.program(QLOCK);
    command.arg("list").env("LD_PRELOAD", folder.path().join("entropy.so"));
    Running::start(&mut command).end().fails(71, "no random numbers");

    servers[0].kill().unwrap();
    host.qlock(&["run", "-n", "cannot start a thread", "--", "true"])
        .end()
        .fails(69, "Start the server");
}

#[test]
fn one_overwritten_key_or_junk_record_is_named_and_the_rest_goes_on() {
    let servers = start(3);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    for job in ["junk", "done"] {
        host.run(&format!("run --record {job} {PATIENT} -- true")).quiet();
    }
    let _reader = client.rwlock("spoilt").lease(HOUR).read().unwrap();
    let _guard = client.mutex("well").lease(HOUR).lock().unwrap();
    ["spoilt", "well"].iter().for_each(|name| held_on(&servers, name));
    let (shares, junk) = ("__quorumlock__:shares:spoilt", record("junk"));
    let run = |command: &str| host.run(&format!("{command} {PATIENT}"));

    servers.iter().for_each(|server| server.run(&["SET", &junk, "theirs"]));
    mentions(run("list").quiet(), "well");
    mentions(run("repair").exits(69), &junk);

    servers.iter().for_each(|server| server.run(&["SET", shares, "theirs"]));
    let listed = run("list");
    mentions(&listed.out, "well");
    mentions(listed.exits(69), shares);
    let metrics = run("metrics");
    for series in
        ["qlock_up 0", "qlock_lock_held{name=\"well\"} 1", "qlock_job_failed{name=\"done\"} 0"]
    {
        mentions(&metrics.out, series);
    }
    let notes = metrics.exits(0);
    [shares, &junk, "delete that key"].iter().for_each(|part| mentions(&notes, part));
}

#[test]
fn list_leaves_a_cache_out_unless_it_is_asked_for_and_misses_none_of_our_locks() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let names = Vec::from_iter((0..50).map(|number| format!("ours-{number}")));
    let _guard = client.mutex_all(&names).lease(HOUR).lock().unwrap();
    // An earlier release's locks have no witness, so only the search of the keys finds them.
    names.iter().for_each(|name| servers[0].erase_witnesses(name));
    let fill =
        "for i = 1, 30000 do redis.call('SET', 'cache:' .. i, 'a cached value', 'EX', 3600) end";
    servers[0].run(&["EVAL", fill, "0"]);
    let list = |options: &str| host.run(&format!("list {options} {PATIENT}"));

    let brief = list("*");
    assert_eq!(brief.out.lines().count(), 1 + 50);
    mentions(brief.exits(0), "--all");
    assert_eq!(list("cache:1234?").quiet().lines().count(), 1 + 10);
    assert_eq!(list("--all").quiet().lines().count(), 1 + 50 + 30_000);
}
