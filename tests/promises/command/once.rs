//! `run --once`, `--once-per` and `--record`, with `history` and `check`.

use serde_json::json;

use super::metrics::{alerts, scrape};
use super::*;

/// The result and the exit status of each run, newest first.
fn history(host: &Host, name: &str) -> Vec<String> {
    let runs = host.run(&format!("history {name} --json")).json();
    let runs = runs.as_array().unwrap().iter();
    runs.map(|run| format!("{} {}", run["result"].as_str().unwrap(), run["exit_status"])).collect()
}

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
    assert_eq!(history(&host, "job"), ["succeeded 0", "failed 3"]);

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
    assert_eq!(history(&host, "job"), ["running null"]);
    host.run("run -n --once job -- true").fails(75, "busy");
    job.signal(Signal::KILL);
    host.job("job --once --max-hold 0.5", &polite).end().fails(124, "--max-hold");
    host.run("run --once job -- ./missing").fails(127, "missing");
    assert_eq!(history(&host, "job"), ["failed 127", "failed 124", "abandoned null"]);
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
    assert_eq!(scrape(&host)["qlock_up"], 0.0);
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
        ("check a", "--max-age"),
    ] {
        host.run(line).fails(64, cause);
    }
}
