//! `qlock flock`, beside the system's flock(1).

use super::*;

/// Runs each script with both, where `$F` is the command, and compares what the caller can see.
fn alike(scripts: &[&str]) {
    let servers = start(1);
    for script in scripts {
        let [theirs, ours] = ["flock", "qlock flock"].map(|flock| {
            let script = format!("export F='{flock}'; {script}");
            let ended = Host::new(servers.urls()).shell(&script);
            let out = ended.out.replace(|character: char| character.is_ascii_digit(), "0");
            (ended.code, out, ended.err.is_empty())
        });
        assert_eq!(ours, theirs, "{script}");
    }
}

#[test]
fn a_command_runs_as_under_the_systems_flock() {
    alike(&[
        "$F lock echo -n -c --verbose -- --help --nodes a, b:1",
        "$F -n lock sh -c 'exit 3'",
        "$F -xn -- lock echo ran",
        "$F -e -w .1 lock -c 'echo $0; exit 4'",
        "$F --exclusive --timeout=1 lock --command 'kill -9 $$'",
        "$F --nonbl --sh --conflict 9 lock echo ran",
        "$F -F lock echo ran",
        "$F 9 echo ran",
        "$F . echo ran",
        "echo in | $F lock cat",
        "$F --verbose lock -c true",
        "$F lock ./missing",
        "$F lock .",
        r#"echo '[ "$FLOCKER" != "$0" ] && exec env FLOCKER="$0" $F -en "$0" sh "$0" "$@"; echo $1' >s; sh s ran"#,
    ]);
}

#[test]
fn a_busy_lock_ends_as_under_the_systems_flock() {
    alike(&[
        "$F lock $F -n lock echo ran",
        "$F lock $F --nb -E 42 lock echo ran",
        "$F lock $F -nE0 lock echo ran",
        "$F lock $F -w .1 lock echo ran",
        "$F lock $F -w0 lock echo ran",
        "$F lock $F -n -w 3600 lock echo ran",
        "$F lock $F -sn lock echo ran",
        "$F lock $F --verbose -n lock echo ran",
        "$F lock $F -n other echo ran",
        "$F -s lock $F -sn lock echo ran",
        "$F -s lock $F -s lock echo ran",
        "$F -s lock $F -sxn lock echo ran",
    ]);
}

#[test]
fn a_bad_command_line_exits_64_as_under_the_systems_flock() {
    alike(&[
        "$F",
        "$F lock",
        "$F lock -c",
        "$F lock -c echo ran",
        "$F -c true lock",
        "$F -w soon lock true",
        "$F -E 256 lock true",
        "$F -oF lock true",
        "$F --what lock true",
    ]);
}

#[test]
fn children_keep_the_lock_unless_it_is_closed_for_them() {
    let servers = start(1);
    for flock in ["flock", "qlock flock"] {
        for (options, probe) in [("-x", 1), ("-o", 0)] {
            let host = Host::new(servers.urls());
            host.write("told", UNTIL_TOLD);
            let script = format!("{flock} {options} lock -c 'sh told & echo $$ >first'");
            let job = Running::start(host.program("sh").args(["-c", &script]));
            let (first, child) = (host.line("first"), host.line("started"));
            eventually("the command ends", || state(&first).is_empty());
            let wait = if probe == 0 { 20.0 } else { 0.3 };
            assert_eq!(host.shell(&format!("{flock} -w {wait} lock true")).code, Some(probe));
            assert_ne!(state(&child), "", "{script}");
            host.write("end", "");
            job.end().quiet();
            eventually("the child ends", || state(&child).is_empty());
        }
    }
}

#[test]
fn under_close_a_lost_lock_still_stops_the_whole_job() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("told", format!("trap '' TERM; {UNTIL_TOLD}"));
    let job =
        host.qlock(&["flock", "-o", "--lease", "3s", "lock", "-c", "timeout 90 sh told; true"]);
    let child = host.line("started");
    host.run("break lock").quiet();
    job.end().fails(76, "stopped");
    assert_eq!(state(&child), "");
}

#[test]
fn the_path_is_only_a_name_also_through_a_link() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    std::os::unix::fs::symlink(QLOCK, host.file("flock")).unwrap();
    assert_eq!(host.shell("./flock -n lock printenv QLOCK_NAME").quiet(), "lock\n");
    assert!(!host.file("lock").exists());
    let _guard = connect(&servers).mutex("/no/such/folder").lock().unwrap();
    assert_eq!(host.shell("./flock -n /no/such/folder true").fails(1, "").err, "");
}

#[test]
fn what_cannot_work_across_machines_is_refused_with_our_way() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for line in ["flock 9", "flock -n 200", "flock -u 9", "flock -u lock true"] {
        host.run(line).fails(64, "qlock acquire");
    }
    host.run("flock lock qlock flock lock true").fails(64, "nested");
}
