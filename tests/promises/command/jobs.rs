//! A job runs as it would without the wrapper.

use std::os::unix::ffi::OsStrExt;

use super::*;

#[test]
fn a_job_runs_under_the_lock_and_success_prints_nothing() {
    let servers = start(3);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let before = client.mutex("job").lock().unwrap().fencing_token();
    let job = host.job("job", &format!("echo $QLOCK_NAME $QLOCK_FENCING_TOKEN >env; {UNTIL_TOLD}"));
    host.line("started");
    let busy = client.mutex("job").try_lock().unwrap_err();
    assert_eq!(busy.holder().unwrap().pid(), Some(job.child.id()));
    host.write("end", "");
    assert_eq!(job.end().quiet(), "");

    let token: u64 = host.line("env").strip_prefix("job ").unwrap().parse().unwrap();
    assert!(before < token && token < client.mutex("job").try_lock().unwrap().fencing_token());
}

#[test]
fn the_exit_status_is_the_jobs_own() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for code in [3, 143, 255] {
        assert_eq!(host.job("-n job", &format!("exit {code}")).end().exits(code), "");
    }
}

#[test]
fn it_dies_by_the_signal_that_killed_the_job_after_the_release_and_dumps_no_core() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    use Signal as S;
    for signal in [S::TERM, S::KILL, S::PIPE, S::SEGV, S::ABORT] {
        let job = format!("ulimit -c 0; kill -{} $$", signal.as_raw());
        let script = "ulimit -c \"$(ulimit -H -c)\"; exec qlock run -n job -c \"$0\"";
        let status = host.program("sh").args(["-c", script, &job]).status().unwrap();
        assert_eq!((status.signal(), status.core_dumped()), (Some(signal.as_raw()), false));
        assert!(!servers[0].has("job"));
    }
    // No signal of its own can end a container's first process.
    host.shell(&format!("{} qlock run -n job -c 'kill $$'", NAMESPACES[1])).exits(143);
}

#[test]
fn a_job_is_told_which_permit_it_has() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let first = host.job("pool --permits 2", &format!("echo $QLOCK_SLOT >>slots; {UNTIL_TOLD}"));
    host.line("started");
    let script = "echo $QLOCK_SLOT >>slots; qlock run inner -c 'echo ${QLOCK_SLOT-unset}'";
    assert_eq!(host.job("pool --permits 2", script).end().quiet(), "unset\n");
    assert_eq!(host.sorted("slots"), ["0", "1"]);
    host.write("end", "");
    first.end().quiet();
}

#[test]
fn it_says_what_it_waits_for_when_the_command_has_ended_and_with_close_it_does_not_wait() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let script = "nohup sleep 60 >/dev/null 2>&1 </dev/null & echo $! >started";
    let end_child = || host.shell(&format!("kill {}", host.line("started"))).quiet();
    let job = host.job("job", script);
    let child = format!("sleep (pid {})", host.line("started"));
    eventually("it names the child", || job.written("err").contains(&child));
    assert!(servers[0].has("job"));
    end_child();
    mentions(job.end().exits(0), "With -o");

    host.job("job -o", script).end().quiet();
    assert!(!servers[0].has("job"));
    end_child();
}

#[test]
fn a_command_that_cannot_run_exits_as_in_a_shell_and_frees_the_lock() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("plain", "");
    host.run("run job --min-hold 1h -- ./missing").fails(127, "./missing");
    host.run("run -n job -- ./plain").fails(126, "./plain");
    assert!(!servers[0].has("job"));
}

#[test]
fn arguments_are_passed_on_unchanged() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let given: [&[u8]; 8] =
        [b"a b", b"'q' \"q\"", b"--", b"-n", b"--nodes", b"", b"$HOME *", b"\xff\xfe"];
    let script = r#"printf '%s\n' "$QLOCK_NAME" "$@" >got"#;
    let ours: [&[u8]; 7] = [b"run", b"n\xe4me $x", b"--", b"sh", b"-c", script.as_bytes(), b"sh"];
    let words: Vec<_> = ours.iter().chain(&given).map(|word| OsStr::from_bytes(word)).collect();
    host.qlock(&words).end().quiet();
    let expected = [ours[1], b"\n", &given.join(&b'\n'), b"\n"].concat();
    assert_eq!(fs::read(host.file("got")).unwrap(), expected);
}

#[test]
fn a_job_reads_and_writes_pipes() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    assert_eq!(host.job("job", "tr a-z A-Z").feed(b"one\ntwo").end().quiet(), "ONE\nTWO");
    // The job dies of a closed pipe in silence only if it does not inherit our ignoring that signal.
    assert_eq!(host.shell("qlock run job -- yes | head -n 1").quiet(), "y\n");
}

#[test]
fn signals_are_passed_to_the_job() {
    let servers = start(1);
    use Signal as S;
    let signals = [S::TERM, S::INT, S::HUP, S::QUIT, S::USR1, S::USR2];
    for (signal, name) in signals.into_iter().zip(["TERM", "INT", "HUP", "QUIT", "USR1", "USR2"]) {
        let host = Host::new(servers.urls());
        let script = format!("ulimit -c 0; trap 'echo {name}; exit 7' {name}; {UNTIL_TOLD}");
        // Whoever runs the tests may have left some of them ignored.
        let job = Running::start(host.program("env").args([
            "--default-signal",
            QLOCK,
            "run",
            "-n",
            "job",
            "-c",
            &script,
        ]));
        host.line("started");
        job.signal(signal);
        let ended = job.end();
        assert_eq!((ended.code, ended.out.trim()), (Some(7), name));
    }
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    let servers = start(1);
    let script = "trap '' HUP; qlock run job -c 'kill -HUP $$ $PPID; sleep 0.1; echo alive'";
    assert_eq!(Host::new(servers.urls()).shell(script).quiet(), "alive\n");
}

#[test]
fn a_job_inherits_the_signals_and_descriptors_that_it_would_without_the_wrapper() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for setting in ["--default-signal", "--ignore-signal=PIPE,CHLD,INT", "--block-signal=TERM,ALRM"]
    {
        let seen = |wrapper| {
            let status =
                host.shell(&format!("env {setting} {wrapper} cat /proc/self/status")).quiet();
            // The C library keeps the signals from 32 on for itself.
            let signals = ["SigIgn:", "SigBlk:"].map(|field| {
                let mask = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
                u64::from_str_radix(mask.trim(), 16).unwrap() & 0x7fff_ffff
            });
            (signals, host.shell(&format!("{wrapper} ls /proc/self/fd 7</dev/null")).quiet())
        };
        assert_eq!(seen("qlock run job --"), seen(""), "{setting}");
    }
}

#[test]
fn a_signal_to_the_jobs_parent_comes_back_to_the_job() {
    let servers = start(1);
    let script = format!("exec 2>&-; trap 'exit 7' USR1; kill -USR1 $PPID; {UNTIL_TOLD}");
    assert_eq!(Host::new(servers.urls()).job("job", &script).end().code, Some(7));
}

#[test]
fn a_program_that_is_taken_for_a_name_is_refused() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for line in ["bash -c 'echo ran'", "sh -ec 'echo ran'", "/bin/sh --command='echo ran'"] {
        host.shell(&format!("qlock run demo {line}")).fails(64, "To run it, put -- before it");
    }
    assert_eq!(servers[0].keys(), [""; 0]);
    for line in ["run -c true demo bash", "run bash demo -c true", "run demo bash -- true"] {
        host.run(line).quiet();
    }
}

#[test]
fn whichever_thread_the_system_refuses_the_status_is_71() {
    let (servers, threads) = (start(1), child::Threads::new());
    let host = Host::new(servers.urls());
    let enough = (0..100).find(|count| {
        let words = ["run", "-n", &format!("job-{count}"), "--", "true"];
        let ended = Running::start(threads.allow(*count, host.program(QLOCK).args(words))).end();
        ended.code == Some(0) || ended.fails(71, "thread").code.is_none()
    });
    assert!(enough.unwrap() > 3);
}

#[test]
fn min_hold_on_failure_backs_off_only_after_a_failed_job() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let run = |job| host.run(&format!("run -n job --min-hold 1h --min-hold-on failure -- {job}"));
    assert_eq!(["true", "false", "true"].map(|job| run(job).code.unwrap()), [0, 1, 75]);
}

#[test]
fn a_signal_ends_a_wait_and_leaves_the_queue() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    let _guard = client.mutex("job").lock().unwrap();
    let waiter = host.job("job", "echo ran");
    queued(&client, "job", 1);
    waiter.signal(Signal::TERM);
    assert_eq!(waiter.end().died_by(Signal::TERM).err, "");
    assert_eq!(servers[0].places("job"), []);
}

#[test]
fn the_lock_is_kept_until_the_whole_group_has_ended() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let job = host.job("job --lease 2s", &format!("({UNTIL_TOLD}) & exit 3"));
    let first = host.line("started");
    eventually("the first process ends", || state(&first).is_empty());
    host.run("run -w 2.5 job -- true").fails(75, "busy");
    host.write("end", "");
    assert_eq!(job.end().code, Some(3));
    assert!(!servers[0].has("job"));
}

#[test]
fn a_nested_run_on_the_same_name_is_refused_and_on_another_works() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.run("run a -- qlock run a -- true").fails(64, "nested");
    host.run("run a b -- qlock run c -- qlock acquire b").fails(64, "nested");
    host.run("run -s a -- qlock run -s a -- true").fails(64, "nested");
    host.run("run a -- qlock run b -- true").quiet();
    host.run("run a -- qlock run --prefix other: a -- true").quiet();
    // A daemon that a job started keeps the job's environment.
    host.shell(r#"QLOCK_HELD=$(qlock run a -- printenv QLOCK_HELD) qlock run a -- true"#).quiet();
}

#[test]
fn a_frozen_node_delays_neither_the_start_nor_the_exit() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let job = host.job("job --node-timeout 10m", UNTIL_TOLD);
    held_on(&servers, "job");
    servers[0].freeze().unwrap();
    host.write("end", "");
    job.end().quiet();
    host.run("run -n job --node-timeout 10m -- true").quiet();
}

#[test]
fn servers_that_die_during_a_job_do_not_hide_its_status() {
    let mut servers = start(1);
    let host = Host::new(servers.urls());
    let job = host.job("job", &format!("({UNTIL_TOLD}); exit 3"));
    host.line("started");
    servers[0].kill().unwrap();
    host.write("end", "");
    job.end().fails(3, "cannot release");
}
