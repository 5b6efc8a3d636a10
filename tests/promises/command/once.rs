//! `run --once`, `--once-per` and `--record`, with `history` and `check`.

use serde_json::json;

use super::metrics::{alerts, scrape};
use super::*;

#[test]
fn of_many_hosts_one_takes_over_a_failed_job_and_the_rest_skip_it() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let script = "echo $QLOCK_FENCING_TOKEN >>log; [ $(wc -l <log) -gt 1 ] || exit 3";
    let jobs = [(); 6].map(|()| host.job("job --once --node-timeout 10s", script));
    let mut codes = jobs.map(|job| job.end().code.unwrap());
    codes.sort_unstable();
    assert_eq!(codes, [0, 0, 0, 0, 0, 3]);
    assert_eq!(host.run("run -n --once job -- echo ran").quiet(), "");
    assert_eq!(host.history("job"), ["succeeded 0", "failed 3"]);

    let (log, runs) = (host.read("log"), host.run("history job --json").json());
    assert_eq!(log, format!("{}\n{}\n", runs[1]["fencing_token"], runs[0]["fencing_token"]));
    mentions(host.run("history job").quiet(), log.lines().next().unwrap());
    assert_eq!(host.run("list --json").json(), json!([]));
}

#[test]
fn a_run_that_is_killed_or_stopped_is_no_success() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let polite = format!("exec 2>&-; trap 'exit 0' TERM; {UNTIL_TOLD}");
    let job = host.job("job --once --lease 3s", &polite);
    host.line("started");
    assert_eq!(host.history("job"), ["running null"]);
    host.run("run -n --once job -- true").fails(75, "busy");
    job.signal(Signal::KILL);
    host.job("job --once --max-hold 0.5", &polite).end().fails(124, "--max-hold");
    host.run("run --once job -- ./missing").fails(127, "missing");
    assert_eq!(host.history("job"), ["failed 127", "failed 124", "abandoned null"]);
}

#[test]
fn a_job_that_was_told_to_stop_is_interrupted_whatever_it_exits_with() {
    let servers = start(1);
    let polite = format!("exec 2>&-; ulimit -c 0; trap 'exit 0' TERM INT QUIT; {UNTIL_TOLD}");
    let options = "run -n job --once --attempts 1 --min-hold 1h -c".split(' ');
    let words: Vec<_> =
        ["--default-signal", QLOCK].into_iter().chain(options).chain([&*polite]).collect();
    for signal in [Signal::TERM, Signal::INT, Signal::QUIT] {
        let host = Host::new(servers.urls());
        let job = Running::start(host.program("env").args(&words));
        host.line("started");
        job.signal(signal);
        mentions(job.end().exits(0), "recorded as interrupted");
    }
    let host = Host::new(servers.urls());
    assert_eq!(host.history("job"), ["interrupted 131", "interrupted 130", "interrupted 143"]);
    // A service manager may signal the watcher and the job by themselves.
    host.job("job --once", "trap '' TERM; kill $PPID").end().exits(0);
    assert_eq!(host.history("job")[0], "interrupted 143");
    assert_eq!(host.run("run -n job --once --attempts 1 -- echo ran").quiet(), "ran\n");
}

#[test]
fn a_job_that_handles_a_signal_that_does_not_mean_stop_can_succeed() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let job = host.job("job --once", &format!("exec 2>&-; trap 'exit 0' USR1; {UNTIL_TOLD}"));
    host.line("started");
    job.signal(Signal::USR1);
    job.end().quiet();
    assert_eq!(host.history("job"), ["succeeded 0"]);
}

#[test]
fn a_job_is_due_again_in_the_next_period_and_always_under_record() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let ran = |options: &str| host.run(&format!("run {options} -- echo ran")).quiet() == "ran\n";
    assert_eq!([ran("a --once-per 3000d"), ran("a --once-per 3000d")], [true, false]);
    assert_eq!([ran("b --record"), ran("b --record"), ran("b --once")], [true, true, false]);
    assert!(ran("c --once-per 1s") && ran("d --once --keep 1s"));
    eventually("the period ends", || ran("c --once-per 1s"));
    eventually("the record ends", || ran("d --once --keep 1s"));
}

#[test]
fn check_and_metrics_tell_of_the_last_success() {
    let mut servers = start(3);
    let host = Host::new(servers.urls());
    let check = |max_age: &str, code, part: &str| {
        let ended = host.run(&format!("check digest --max-age {max_age}"));
        assert_eq!((ended.code, ended.out.lines().count()), (Some(code), 1), "{ended:?}");
        mentions(ended.out, part);
    };
    check("1h", 1, "no success on record");
    mentions(host.run("history digest").quiet(), "no runs");
    host.run("run --record digest -- false");
    check("1h", 1, "failed with status 1");
    assert_eq!(alerts(&host), ["DigestOverdue"]);

    host.run("run --record digest -- true").quiet();
    assert_eq!(scrape(&host)[r#"qlock_job_failed{name="digest"}"#], 0.0);
    host.run("run --record digest -- false");
    check("1h", 0, "OK: \"digest\" succeeded");
    eventually("it is overdue", || host.run("check digest --max-age 0.2").code == Some(1));
    assert_eq!(scrape(&host)[r#"qlock_job_failed{name="digest"}"#], 1.0);
    assert_eq!(alerts(&host), [""; 0]);

    servers[..2].iter_mut().for_each(|server| server.kill().unwrap());
    host.run("check digest --max-age 1h").fails(69, "digest");
}

#[test]
fn a_record_that_cannot_be_read_is_never_taken_for_not_done() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.run("run --once job -- true").quiet();
    let record = servers[0].keys().into_iter().find(|key| key.ends_with(":job")).unwrap();
    servers[0].run(&["SET", &record, "damaged"]);
    for line in ["run -n -E 0 --once job -- echo ran", "history job", "check job --max-age 1h"] {
        host.run(line).fails(69, "job");
    }
    host.run("run --once other -- true").quiet();
    let series = scrape(&host);
    assert_eq!([series["qlock_up"], series[r#"qlock_job_failed{name="other"}"#]], [0.0, 0.0]);
    let jobs = host.run("jobs --json");
    assert_eq!([&jobs.json()[0]["result"], &jobs.json()[1]["result"]], ["unreadable", "succeeded"]);
    mentions(jobs.exits(69), "1 of the records cannot be read");
    mentions(host.run("doctor").out, "cannot be read, such as that of \"job\"");
}

#[test]
fn options_that_do_not_go_with_a_record_exit_64() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for (line, cause) in [
        ("run a b --once -- true", "one name"),
        ("run a -s --once -- true", "--shared"),
        ("run a --permits 2 --record -- true", "--permits"),
        ("run a --keep 1h -- true", "--once"),
        ("run a --once-per 0 -- true", "period"),
        ("run a --once -- qlock run a --once -- true", "nested"),
        ("run a --attempts 3 -- true", "--once"),
        ("run a --once --attempts 0 -- true", "--attempts"),
        ("run a --once --time-zone UTC -- true", "--once-per"),
        ("run a --once-per 1d --time-zone Mars/Olympus -- true", "time zone"),
        ("run a --once-per 1M -- true", "ambiguous"),
        ("run a --once --keep 1M -- true", "ambiguous"),
        ("check a --max-age 1M", "ambiguous"),
        ("check a", "--max-age"),
    ] {
        host.run(line).fails(64, cause);
    }
}
