//! The examples of util-linux's man page, through a link named `flock`, and those of our own manual.

use super::*;

const SHELLS: [&str; 2] = ["sh", "bash"];

/// Starts the example that holds `/tmp` while `cat` reads, and waits until it does.
fn hold_tmp(host: &Linked, line: &str) -> Running {
    let first = host.start("sh", line);
    first.child.stdin.as_ref().unwrap().write_all(b"held\n").unwrap();
    eventually("cat runs", || first.written("out") == "held\n");
    first
}

/// Runs an example with a file in the test's own folder in place of the system's.
fn with_lock_file(example: &str) -> String {
    example.replace("/var/lock/", "./").replace("/run/lock/", "./")
}

#[test]
fn an_exclusive_lock_on_a_folder_keeps_a_second_command_out() {
    let servers = start(3);
    let [one, other] = [(); 2].map(|()| Linked::new(servers.urls()));
    let first = hold_tmp(&one, "flock /tmp -c cat");
    assert!(connect(&servers).status("/tmp").unwrap().is_held());
    let second = other.start("sh", "flock -w .007 /tmp -c echo; /bin/echo $?");
    assert_eq!(second.end().quiet(), "1\n");
    first.feed(b"").end().quiet();
}

#[test]
fn a_shared_lock_on_a_folder_lets_a_second_reader_in() {
    let servers = start(3);
    let [one, other] = [(); 2].map(|()| Linked::new(servers.urls()));
    let first = hold_tmp(&one, "flock -s /tmp -c cat");
    let second = other.start("sh", "flock -s -w .007 /tmp -c echo; /bin/echo $?");
    assert_eq!(second.end().quiet(), "\n0\n");
    first.feed(b"").end().quiet();
}

#[test]
fn a_command_runs_under_a_local_lock_file() {
    let servers = start(3);
    let host = Linked::new(servers.urls());
    assert_eq!(host.start("sh", "flock -x local-lock-file echo 'a b c'").end().quiet(), "a b c\n");
}

/// Checks that `script`, which runs `work`, excludes a second run of itself until it ends.
fn runs_alone(script: &str, name: &str) {
    let servers = start(3);
    for shell in SHELLS {
        let linked = Linked::new(servers.urls());
        let host = &linked.0;
        host.write("work", format!("echo \"$@\" >>log; {UNTIL_TOLD}"));
        host.write("source", format!("#!/bin/{shell}\n{}\n", with_lock_file(script)));
        host.shell("cp source script; chmod +x script").quiet();
        let run = || linked.start(shell, "./script 'a b' c");

        let first = run();
        host.line("started");
        assert!(connect(&servers).status(path_of(host, name)).unwrap().is_held());
        run().end().fails(1, "");
        host.write("end", "");
        first.end().quiet();
        run().end().quiet();
        assert_eq!(host.read("log"), "a b c\na b c\n");
    }
}

#[test]
fn a_subshell_runs_under_the_lock_of_its_descriptor() {
    runs_alone("(\nflock -n 9 || exit 1\nsh work \"$@\"\n) 9>/var/lock/mylockfile", "mylockfile");
}

#[test]
fn a_script_locks_itself_with_the_flocker_line() {
    let line = r#"[ "${FLOCKER}" != "$0" ] && exec env FLOCKER="$0" flock -en "$0" "$0" "$@" || :"#;
    runs_alone(&format!("{line}\nsh work \"$@\""), "script");
}

#[test]
fn a_shell_locks_a_descriptor_of_its_own() {
    runs_alone("set -e\nexec 4<>/var/lock/mylockfile\nflock -n 4\nsh work \"$@\"", "mylockfile");
}

#[test]
fn the_manuals_script_holds_its_lock_alone_then_shared_and_then_not_at_all() {
    let servers = start(3);
    let host = Host::new(servers.urls());
    let script = with_lock_file(blocks(include_str!("../../../../docs/flock.md"), "sh")[1]);
    let probe = "for kind in -x -s; do qlock flock -n $kind deploy true; printf $?; done; echo";
    host.write("source", format!("#!/bin/sh\n{probe}\n"));
    host.shell("cp source migrate.sh; cp source check.sh; chmod +x *.sh").quiet();
    assert_eq!(host.shell(&format!("{script}{probe}")).quiet(), "11\n10\n00\n");
}
