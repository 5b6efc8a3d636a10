//! `--attempts`, `forget` and `jobs`, and the reasons on record.

use serde_json::json;

use super::metrics::scrape;
use super::*;

#[test]
fn a_job_that_is_out_of_attempts_exits_77_until_it_is_forgotten() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let run = || host.job("job --once --attempts 2 -n -E 0", "echo ran >>log; exit 3").end();
    assert_eq!([(); 2].map(|()| run().code), [Some(3); 2]);
    run().fails(77, "attempts");
    assert_eq!(host.read("log"), "ran\nran\n");
    host.run("forget job").quiet();
    assert_eq!([(); 3].map(|()| run().code.unwrap()), [3, 3, 77]);
}

#[test]
fn a_forgotten_job_is_due_until_it_succeeds_again_and_keeps_its_history() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let run = |name: &str, job: &str| host.run(&format!("run {name} --once-per 3000d -- {job}"));
    run("a", "true").quiet();
    run("b", "true").quiet();
    mentions(host.run("forget a never b").exits(0), "\"never\" has no record");
    mentions(host.run("check a --max-age 1h").out, "since it was forgotten");
    assert_eq!(host.run("jobs b --json").json()[0]["result"], "forgotten");

    run("a", "false").exits(1);
    assert_eq!([(); 2].map(|()| run("a", "echo ran").quiet()), ["ran\n", ""]);
    assert_eq!(run("b", "echo ran").quiet(), "ran\n");
    assert_eq!(host.history("a"), ["succeeded 0", "failed 1", "succeeded 0"]);
    assert_eq!(host.run("history a --json").json()[2]["forgotten"], true);
}

#[test]
fn jobs_has_a_row_for_each_job_with_why_it_failed_and_who_runs_it() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    assert_eq!([host.run("jobs").quiet(), host.run("jobs --json").quiet()], ["", "[]\n"]);
    host.job("a-done --once", "true").end().quiet();
    host.job("b-status --once", "exit 3").end();
    host.job("c-signal --once", "kill -9 $$").end();
    host.job("d-slow --once --max-hold 0.2", "exec sleep 60").end();
    let broken = "qlock break e-broken >/dev/null; exec sleep 60";
    host.job("e-broken --once --lease 3s", broken).end().exits(76);
    let running = host.job("f-running --once", UNTIL_TOLD);
    host.line("started");

    let jobs = host.run("jobs --json").json();
    let fields = |job: &serde_json::Value| {
        json!([job["name"], job["result"], job["reason"], job["attempts"]])
    };
    assert_eq!(
        jobs.as_array().unwrap().iter().map(fields).collect::<Vec<_>>(),
        [
            json!(["a-done", "succeeded", null, 0]),
            json!(["b-status", "failed", "exit status 3", 1]),
            json!(["c-signal", "failed", "killed by signal 9", 1]),
            json!(["d-slow", "failed", "stopped at its --max-hold", 1]),
            json!(["e-broken", "failed", "its lock was lost", 1]),
            json!(["f-running", "running", null, 0]),
        ]
    );
    assert!(jobs[0]["last_success_ms"].is_u64() && jobs[1]["last_success_ms"].is_null());
    assert_eq!(jobs[5]["running"]["pid"], running.child.id());

    let table = host.run("jobs [bf]-*").quiet();
    assert_eq!(table.lines().count(), 3);
    mentions(&table, "exit status 3");
    mentions(&table, &format!("pid {} on", running.child.id()));
    mentions(host.run("history c-signal").quiet(), "killed by signal 9");
    assert_eq!(host.run("history b-status --json").json()[0]["reason"], "exit status 3");
}

#[test]
fn a_long_list_has_a_row_for_each_item_in_jobs_and_is_summed_in_metrics() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let items = client.once_each((0..1200).map(|item| item.to_string())).named("bill");
    assert!(items.run_on(8, |_| Ok(())).unwrap().unfinished().is_empty());
    let script = format!("[ $1 = slow ] || exit 1; {UNTIL_TOLD}");
    let _each = host.each("bill", &script, "bad\nslow\n");
    host.line("started");

    assert_eq!(host.run("jobs --json").json().as_array().unwrap().len(), 1202);
    assert_eq!(host.run("jobs").quiet().lines().count(), 1203);
    let series = scrape(&host);
    assert!(!series.keys().any(|name| name.contains("bill:")), "{series:?}");
    let sums = ["", "_succeeded", "_failed", "_running"]
        .map(|gauge| series[&format!("qlock_list_items{gauge}{{list=\"bill\"}}")]);
    assert_eq!(sums, [1202.0, 1200.0, 1.0, 1.0]);
    assert_eq!(series["qlock_records"], 1202.0);
    assert!(series["qlock_records_bytes"] > 1202.0);
    mentions(host.run("doctor").out, "1202 job records take");
    assert_eq!(host.run("doctor --json").json()["records"], 1202);
}
