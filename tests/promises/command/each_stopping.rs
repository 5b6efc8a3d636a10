//! An item of `each` is a whole job, which never runs on without its lock.

use std::thread;

use quorumlock::testing::Relay;

use super::*;

/// The first item ends at once, so that a later one has a watcher that has served before. The
/// others ignore TERM, and write from another process group.
const STUBBORN: &str = r#"[ $1 = first ] && exit; trap '' TERM; echo $PPID >watcher-$1
    timeout 90 sh -c 'trap "" TERM; echo $$ >worker-$0
        for _ in $(seq 1200); do [ -e end ] && exit; echo >>log-$0; sleep 0.05; done' $1; true"#;

fn pid(text: &str) -> Pid {
    Pid::from_raw(text.parse().unwrap()).unwrap()
}

/// Has `mishap` befall two running items, and checks that each is dead when its lock is another's.
fn are_dead_after(mishap: impl FnOnce(&Running, &Relay)) {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let host = Host::new(vec![link.url()]);
    let mut each = host.each_waiting("list -j 2 --lease 3s", STUBBORN);
    each.send("first\n");
    eventually("the first is done", || host.run("check list:first --max-age 1h").code == Some(0));
    each.send("a\nb\n");
    let workers = ["a", "b"].map(|item| (item, host.line(&format!("worker-{item}"))));
    mishap(&each, &link);
    let client = connect(&servers);
    for (item, worker) in workers {
        let _guard = client.mutex(format!("list:{item}")).try_lock_for(AMPLE).unwrap();
        assert_eq!(state(&worker), "", "{item} runs beside its successor");
    }
}

#[test]
fn items_that_are_cut_off_from_the_servers_are_dead_before_their_successors_start() {
    are_dead_after(|_, link| link.cut());
}

#[test]
fn the_items_of_a_qlock_that_is_killed_are_dead_before_their_successors_start() {
    are_dead_after(|each, _| each.signal(Signal::KILL));
}

#[test]
fn the_items_of_a_qlock_that_is_stopped_are_dead_before_their_successors_start() {
    are_dead_after(|each, _| each.signal(Signal::STOP));
}

#[test]
fn an_item_whose_watcher_is_killed_is_killed_whole_and_the_others_go_on() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let each = host.each("list -j 2", STUBBORN, "a\nb\n");
    let [a, b] = ["worker-a", "worker-b"].map(|name| host.line(name));
    kill_process(pid(&host.line("watcher-a")), Signal::KILL).unwrap();
    let _guard = connect(&servers).mutex("list:a").try_lock_for(AMPLE).unwrap();
    assert!(state(&a).is_empty() && !state(&b).is_empty());
    host.write("end", "");
    mentions(each.end().exits(1), "without its watcher");
    host.run("check list:b --max-age 1h").quiet();
}

#[test]
fn max_hold_stops_one_item_and_neither_the_next_nor_an_earlier_ones_daemon() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.write("told", UNTIL_TOLD);
    let script = "case $1 in daemon) (setsid sh told &);; slow) sleep 60;; *) echo $1 >>log; esac";
    let each = host.each("list --max-hold 3s", script, "daemon\nslow\nnext\n");
    mentions(each.end().exits(1), "\"list:slow\" failed: the job was stopped at its --max-hold");
    assert_eq!(host.read("log"), "next\n");
    let daemon = host.line("started");
    assert_ne!(state(&daemon), "");
    host.write("end", "");
    eventually("the daemon ends", || state(&daemon).is_empty());
}

#[test]
fn an_item_keeps_its_lock_past_the_lease_until_all_of_it_has_ended() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let each = host.each("list --lease 2s", &format!("({UNTIL_TOLD}) &"), "a\n");
    host.line("started");
    thread::sleep(secs(3));
    host.run("run -n list:a -- true").fails(75, "busy");
    host.write("end", "");
    mentions(each.end().exits(0), "keeping the lock \"list:a\"");
}

#[test]
fn term_interrupts_the_running_items_and_starts_no_more_even_while_the_input_is_open() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let script = format!("exec 2>&-; trap 'exit 0' TERM; echo $1 >>log; {UNTIL_TOLD}");
    let mut each = host.each_waiting("list -j 2 --attempts 1", &script);
    each.send("a\nb\nc\n");
    eventually("two are running", || host.sorted("log").len() == 2);
    each.signal(Signal::TERM);
    mentions(each.end().died_by(Signal::TERM).err, "the rest of the list is left");
    assert_eq!(host.sorted("log"), ["a", "b"]);
    assert_eq!([host.history("list:a"), host.history("list:b")], [["interrupted 143"]; 2]);
    assert_eq!(host.run("list").quiet(), "");
    assert_eq!(host.each("list --attempts 1", "echo $1", "a\nb\nc\n").end().out, "a\nb\nc\n");
}
