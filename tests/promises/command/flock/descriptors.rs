//! How long a descriptor's lock lasts.

use super::*;

/// Prints whether a writer and then a reader are kept out, as words, because `alike` hides digits.
const PROBE: &str = "probe() { for kind in -x -s; do $F -n $kind ${1:-lock} true && echo free || echo busy; done; }";

fn alike_with_probe(scripts: &[&str]) {
    let scripts: Vec<_> = scripts.iter().map(|script| format!("{PROBE}; {script}")).collect();
    alike(&scripts.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_lock_lasts_until_its_descriptor_is_closed_as_under_the_systems_flock() {
    alike_with_probe(&[
        "( $F 9; probe ) 9>lock; probe",
        "( $F -s 9; probe ) 9>>lock; probe",
        ": >lock; ( $F -n 9; probe ) 9<lock; probe",
        "( $F -w 5 9; probe . ) 9<.; probe .",
        "ln -s lock link; ( $F 9; probe; probe link ) 9>link; probe",
        "exec 9>lock; $F 9; exec 8>&9 9>&-; probe; exec 8>&-; probe",
        "exec 9>lock 8>lock; $F 9; exec 8>&-; probe; exec 8>lock 9>&-; probe",
        "exec 9>lock 8>other; $F 9; $F 8; exec 9>&-; probe; probe other",
        "mkfifo go; ( $F 9; cat go & ) 9>lock; probe; echo >go; $F -w 20 lock echo ran",
        ": >lock; ( $F 0; probe ) <lock; probe",
        "( $F 2; probe ) 2>lock; probe",
        "( $F -o 9; $F -F 9; $F --verbose 9; probe ) 9>lock",
        "echo text >lock; ( $F 9; cat <&9 ) 9<>lock; cat lock",
    ]);
}

#[test]
fn a_second_call_converts_or_releases_as_under_the_systems_flock() {
    alike_with_probe(&[
        "exec 9>lock; $F 9; $F -n 9 && probe; $F -u 9; probe; $F -u 9 && $F -n 9 && probe",
        "exec 9>lock; $F 9; $F -sn 9 && probe; $F -sn 9 && probe; $F -xn 9 && probe",
        "exec 9>lock; $F 9; ( exec 7>&9 9>&-; $F -u 7 ); probe",
        "exec 9>lock 8>lock; $F 9; $F -u 8; probe",
        "exec 9>lock 8>lock; $F 9; $F -n 8 || $F -w .1 8 || $F -sn -E 7 8",
        "exec 9>lock 8>lock; $F -s 9; $F -s 8; $F -xn 9 || probe; exec 8>&-; probe",
        "exec 9>lock; for _ in a b c d; do ( $F 9 && echo locked ) & done; wait; $F -u 9; probe",
        "$F 7",
        "$F -u 7",
    ]);
}

#[test]
fn no_waiting_writer_comes_between_an_exclusive_lock_and_a_shared_one() {
    let servers = start(3);
    let host = Linked::new(servers.urls());
    let script = "exec 9>lock; flock 9; echo >held; read _; flock -sn 9 && echo read >>log";
    let holder = host.start("sh", script);
    host.0.line("held");
    let writer = host.start("sh", "flock lock -c 'echo wrote >>log'");
    queued(&connect(&servers), &path_of(&host.0, "lock"), 1);
    holder.feed(b"\n").end().quiet();
    writer.end().quiet();
    assert_eq!(host.0.read("log"), "read\nwrote\n");
}

#[test]
fn the_lock_is_free_at_once_after_a_subshell_even_if_its_keeper_is_slow() {
    let servers = start(1);
    let host = Linked::new(servers.urls());
    let keeper =
        r#"qlock status --json $(pwd -P)/lock | grep -o '"pid":[0-9]*' | head -1 | cut -d: -f2"#;
    for next in ["flock -n lock true", "flock -n 9 9>lock"] {
        let script = format!(
            "( flock 9; {keeper} >keeper; kill -STOP $(cat keeper) ) 9>lock
            ( sleep 0.3; kill -CONT $(cat keeper) ) &
            {next}"
        );
        host.start("sh", &script).end().quiet();
    }
}

#[test]
fn the_keeper_renews_the_lock_holds_none_of_the_callers_pipes_and_ends_with_the_lock() {
    let servers = start(3);
    let (host, client) = (Linked::new(servers.urls()), connect(&servers));
    let script = "exec 9>lock; out=$(flock --lease 2s 9 2>&1 7>&1); echo >held; read _";
    let holder = host.start("sh", script);
    host.0.line("held");
    let path = path_of(&host.0, "lock");
    let keeper = client.status(&path).unwrap().holders()[0].pid().unwrap().to_string();
    assert_eq!([about(&keeper, "Name"), about(&keeper, "NSsid")], ["lock-keeper", &keeper]);
    assert!(client.mutex(&path).try_lock_for(secs(3)).unwrap_err().is_busy());
    holder.feed(b"\n").end().quiet();
    free_on(&servers, &path);
    eventually("the keeper ends", || state(&keeper).is_empty());
}

#[test]
fn a_call_that_is_killed_while_it_waits_leaves_the_queue() {
    let servers = start(1);
    let (host, client) = (Linked::new(servers.urls()), connect(&servers));
    let path = path_of(&host.0, "lock");
    let _guard = client.mutex(&path).lock().unwrap();
    let waiter = host.start("sh", "exec flock 9 9>lock");
    queued(&client, &path, 1);
    waiter.signal(Signal::KILL);
    queued(&client, &path, 0);
}

#[test]
fn a_file_that_was_removed_is_locked_under_the_path_that_it_had() {
    let servers = start(1);
    let script = "exec 9>lock; rm lock; qlock flock 9 && qlock flock -n lock true";
    Host::new(servers.urls()).shell(script).fails(1, "");
}

#[test]
fn a_call_about_another_range_does_not_release_the_file() {
    let servers = start(1);
    let script = "exec 9>lock; flock --length 8 9; flock --start 8 -u 9; echo $?
        flock -n lock true; echo $?; flock --length 8 -u 9; flock -n lock true; echo $?";
    let ended = Linked::new(servers.urls()).start("sh", script).end();
    assert_eq!(ended.out, "64\n1\n0\n");
    mentions(ended.err, "another --start or --length");
}

#[test]
fn what_cannot_be_locked_is_refused_with_its_cause() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.run("flock 77").fails(65, "it is not open");
    host.run("flock -- -1").fails(65, "it is not open");
    host.run("flock 0").fails(65, "a pipe");
    host.shell("unset QLOCK_NODES; qlock flock 9 9>lock").fails(64, "no nodes");
    host.shell("qlock flock --lease 0 9 9>lock").fails(64, "lease");
    let whole = "import fcntl, os; f = open('lock', 'w'); fcntl.lockf(f, fcntl.LOCK_EX); \
        exit(os.system('qlock flock 9 9>lock') >> 8)";
    Running::start(host.program("python3").args(["-c", whole])).end().fails(65, "another program");
    host.run("flock -n lock true").quiet();
}

#[test]
fn another_programs_read_lock_is_not_taken_for_the_end_of_ours() {
    let servers = start(1);
    let (host, client) = (Host::new(servers.urls()), connect(&servers));
    host.write("lock", "");
    let whole = "import fcntl, os; f = open('lock'); fcntl.lockf(f, fcntl.LOCK_SH); \
        os.system('exec 9<lock; qlock flock 9; echo >held; read _; exec 9<&-; echo >closed; read _')";
    let holder = Running::start(host.program("python3").args(["-c", whole]));
    host.line("held");
    let path = path_of(&host, "lock");
    assert!(client.mutex(&path).try_lock_for(ms(500)).unwrap_err().is_busy());
    holder.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    free_on(&servers, &path);
    holder.feed(b"\n").end().quiet();
}

#[test]
fn a_script_that_does_not_check_the_call_waits_through_an_outage() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let host = Linked::new(vec![link.url()]);
    link.cut();
    let options = "--outage-timeout 1ms --connect-timeout 1s";
    let script =
        host.start("sh", &format!("( flock {options} 9; flock -n lock true || echo held ) 9>lock"));
    eventually("it says that it waits", || script.written("err").contains("standing by"));
    link.heal();
    assert_eq!(script.end().out, "held\n");
}
