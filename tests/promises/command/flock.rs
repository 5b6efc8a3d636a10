//! `qlock flock`, beside the system's flock(1).

mod descriptors;
mod examples;
mod losses;
mod names;

use super::*;

/// A host on which `flock` is a link to `qlock`.
struct Linked(Host);

impl Linked {
    fn new(urls: Vec<String>) -> Linked {
        let host = Host::new(urls);
        fs::create_dir(host.file("bin")).unwrap();
        std::os::unix::fs::symlink(QLOCK, host.file("bin/flock")).unwrap();
        Linked(host)
    }

    fn start(&self, shell: &str, script: &str) -> Running {
        let script = format!("PATH=$PWD/bin:$PATH\n{script}");
        Running::start(self.0.program(shell).args(["-c", &script]))
    }
}

/// The resolved absolute path of a file in the host's folder.
fn path_of(host: &Host, file: &str) -> String {
    format!("{}/{file}", host.file("").canonicalize().unwrap().display())
}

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
        "$F lock $F -u lock echo ran",
        "$F -u lock ./missing",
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
fn the_options_of_later_versions_of_flock_lock_the_whole_file() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for options in ["--fcntl", "--start 4K --length 1MiB", "--fcntl --start=0x10 --length=2kB"] {
        let line = format!("flock {options} lock qlock flock -n -E 9 --start 1 lock true");
        host.run(&line).fails(9, "");
    }
    for size in ["some", "1Kb2", "99E", "1é", "K"] {
        host.run(&format!("flock --start {size} lock true")).fails(64, "number of bytes");
    }
}

#[test]
fn an_endless_wait_for_the_job_around_it_is_refused() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.run("flock lock qlock flock lock true").fails(64, "nested");
    host.shell("qlock flock $PWD/lock qlock flock 9 9>lock").fails(64, "nested");
    host.shell("qlock flock ./lock qlock flock lock true").fails(64, "nested");
    host.shell("qlock flock -s ./lock qlock flock lock true").fails(64, "nested");
}

#[test]
fn our_own_steps_can_be_shown_beside_flocks() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let steps = |options| host.run(&format!("flock {options} lock true")).err.lines().count();
    assert_eq!(steps("--verbose"), 0);
    assert!(steps("-v --verbose") > 0 && steps("--verbose -nv") > 0);
}
