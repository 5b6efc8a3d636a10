//! `checkpoint`, and what the next attempt finds.

use quorumlock::testing::Servers;

use super::*;

/// Saves the job's variables, so that a test can speak as a part of the job that has outlived it.
const SAVE: &str = "export -p | grep QLOCK_ >saving; mv saving saved";

fn checkpoint_as_the_job(host: &Host) -> Ended {
    host.line("saved");
    host.shell(". ./saved; qlock checkpoint late")
}

#[test]
fn the_next_attempt_finds_the_last_checkpoint_and_a_success_clears_it() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let run = |script: &str| {
        host.job("job --once", &format!("printf %s \"${{QLOCK_CHECKPOINT-unset}}\"; {script}"))
            .end()
            .out
    };
    assert_eq!(run("qlock checkpoint 1 && qlock checkpoint '-2 ü\nx'; exit 1"), "unset");
    assert_eq!(host.run("jobs --json").json()[0]["checkpoint"], "-2 ü\nx");
    assert_eq!(run("exit 1"), "-2 ü\nx");
    let inner =
        "for options in --once -x; do qlock run $options inner -- printenv QLOCK_CHECKPOINT; done";
    assert_eq!(run(&format!("{inner}; true")), "-2 ü\nx");
    host.run("forget job").quiet();
    assert_eq!(run("true"), "unset");
}

#[test]
fn a_checkpoint_outlives_a_qlock_that_is_killed() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let job =
        host.job("job --once --lease 2s", &format!("qlock checkpoint 7; {SAVE}; {UNTIL_TOLD}"));
    host.line("started");
    job.signal(Signal::KILL);
    job.end();
    checkpoint_as_the_job(&host).fails(76, "gone");
    assert_eq!(host.run("run --once job -- printenv QLOCK_CHECKPOINT").quiet(), "7\n");
}

#[test]
fn it_needs_no_nodes_of_its_own_and_the_job_is_given_no_password() {
    let servers = Servers::start_with(1, &["--requirepass", "hunter"]).unwrap();
    let host = Host::new(Vec::new());
    host.write("nodes", format!("redis://:hunter@127.0.0.1:{}", servers[0].port()));
    let run = "unset QLOCK_NODES; qlock --nodes-file nodes run --once job -c";
    host.shell(&format!("{run} 'env >env; qlock checkpoint 7 && exit 3'")).exits(3);
    assert!(!host.read("env").contains("hunter"));
    assert_eq!(host.shell(&format!("{run} 'echo $QLOCK_CHECKPOINT'")).quiet(), "7\n");
}

#[test]
fn each_item_has_its_own_checkpoint() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let script = r#"[ -z "$QLOCK_CHECKPOINT" ] || { echo $1 $QLOCK_CHECKPOINT >>log; exit; }
        qlock checkpoint of-$1; exit 1"#;
    host.each("list -j 3 --attempts 2", script, "a\nb\nc\nd\n").end().exits(0);
    assert_eq!(host.sorted("log"), ["a of-a", "b of-b", "c of-c", "d of-d"]);
}

#[test]
fn it_is_refused_once_the_run_has_ended_or_its_lock_is_lost() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let mut each = host.each_waiting("list", &format!("{SAVE}; exit 1"));
    each.send("a\n");
    eventually("the item has failed", || host.history("list:a") == ["failed 1"]);
    checkpoint_as_the_job(&host).fails(76, "this run has ended");

    let script = "qlock break job --now; qlock checkpoint late; echo $? >status; exit 1";
    host.job("job --once", script).end();
    assert_eq!(host.read("status"), "76\n");
    let jobs = host.run("jobs --json").json();
    assert!(jobs.as_array().unwrap().iter().all(|job| job["checkpoint"].is_null()), "{jobs}");
}

#[test]
fn it_gives_up_on_a_qlock_that_is_stopped() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let job = host.job("job --once --lease 2s", &format!("{SAVE}; {UNTIL_TOLD}"));
    host.line("started");
    job.signal(Signal::STOP);
    eventually("it is stopped", || state(&job.child.id().to_string()) == "T");
    checkpoint_as_the_job(&host).fails(76, "did not answer");
}

#[test]
fn outside_a_job_that_keeps_a_record_and_with_too_long_a_text_it_exits_64() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.run("checkpoint 1").fails(64, "--once");
    host.run("run job -- qlock checkpoint 1").fails(64, "--once");
    host.run("run --once job -- qlock run inner -- qlock checkpoint 1").fails(64, "--once");
    host.run(&format!("run --once job -- qlock checkpoint {}", "x".repeat(4097))).fails(64, "4096");
    host.run(&format!("run --once job -- qlock checkpoint {}", "x".repeat(4096))).quiet();
}
