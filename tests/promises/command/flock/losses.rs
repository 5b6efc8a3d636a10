//! Who is stopped when a descriptor's lock is lost, and when.

use quorumlock::Client;

use super::*;

/// A script that holds a descriptor's lock, with three more processes that all ignore TERM.
struct Holder {
    host: Linked,
    script: Running,
    path: String,
    users: Vec<String>,
    keeper: Pid,
    watcher: Pid,
}

impl Holder {
    fn start(urls: Vec<String>, client: &Client) -> Holder {
        let host = Linked::new(urls);
        host.0.write("stubborn", "trap '' TERM; echo $$ >$1; exec sleep 60");
        let script = host.start(
            "sh",
            "exec 9>lock; flock --lease 3s 9 || exit
            trap 'echo >termed' TERM
            sh stubborn child &
            sh stubborn closed 9>&- &
            (setsid sh stubborn daemon &)
            echo $$ >shell; wait; wait",
        );
        let users = ["shell", "child", "closed", "daemon"].map(|name| host.0.line(name)).to_vec();
        let path = path_of(&host.0, "lock");
        let keeper = client.status(&path).unwrap().holders()[0].pid().unwrap().to_string();
        let mut pids = (fs::read_dir("/proc").unwrap().flatten())
            .flat_map(|entry| entry.file_name().into_string());
        let watcher = pids.find(|pid| about(pid, "PPid") == keeper).unwrap();
        let [keeper, watcher] =
            [keeper, watcher].map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap());
        Holder { host, script, path, users, keeper, watcher }
    }

    /// Checks that all users were told why, got TERM, and are dead by the time that the lock is free.
    #[track_caller]
    fn is_stopped_in_time(&self, client: &Client, reason: &str) {
        let _guard = client.mutex(&self.path).try_lock_for(AMPLE).unwrap();
        assert_eq!(self.users.iter().map(|pid| state(pid)).collect::<String>(), "");
        assert_eq!(self.host.0.read("termed"), "\n");
        mentions(self.script.written("err"), reason);
    }
}

#[test]
fn a_lost_lock_stops_the_descriptors_users_and_nobody_else_who_has_the_file_open() {
    let servers = start(3);
    let client = connect(&servers);
    let holder = Holder::start(servers.urls(), &client);
    let host = &holder.host;
    let bystander = host.start("sh", "exec 9>lock; echo >open; read _");
    let alive = format!("cat /proc/{}/cmdline 2>/dev/null", holder.users[1]);
    let waiter = host.start("sh", &format!("( flock 9; {alive}; echo ran ) 9>lock"));
    host.0.line("open");
    queued(&client, &holder.path, 1);

    host.0.run(&format!("break {} --reason stuck", holder.path)).quiet();
    assert_eq!(waiter.end().quiet(), "ran\n");
    holder.is_stopped_in_time(&client, "stuck");
    bystander.feed(b"\n").end().quiet();
}

#[test]
fn the_users_are_dead_before_the_lease_ends_if_the_servers_are_out_of_reach() {
    let servers = start(3);
    let (client, links) = (connect(&servers), servers.relays().unwrap());
    let holder = Holder::start(urls(&links), &client);
    links.iter().for_each(|link| link.cut());
    holder.is_stopped_in_time(&client, "not renewed in time");
}

#[test]
fn the_users_are_dead_before_the_lease_ends_if_the_keeper_is_killed_or_stopped() {
    let servers = start(3);
    let client = connect(&servers);
    for (signal, reason) in [(Signal::KILL, "was killed"), (Signal::STOP, "not renewed in time")] {
        let holder = Holder::start(servers.urls(), &client);
        kill_process(holder.keeper, signal).unwrap();
        holder.is_stopped_in_time(&client, reason);
        let _ = kill_process(holder.keeper, Signal::CONT);
        for pid in [holder.keeper, holder.watcher] {
            eventually("it ends", || state(&pid.as_raw_pid().to_string()).is_empty());
        }
    }
}

#[test]
fn the_keeper_stops_the_users_if_its_watcher_is_killed_or_stopped() {
    let servers = start(3);
    let client = connect(&servers);
    for signal in [Signal::KILL, Signal::STOP] {
        let links = servers.relays().unwrap();
        let holder = Holder::start(urls(&links), &client);
        kill_process(holder.watcher, signal).unwrap();
        links.iter().for_each(|link| link.cut());
        holder.is_stopped_in_time(&client, "not renewed in time");
    }
}

#[test]
fn a_signal_to_the_keeper_goes_to_the_users_who_keep_the_lock_until_they_end() {
    let servers = start(1);
    let client = connect(&servers);
    let holder = Holder::start(servers.urls(), &client);
    kill_process(holder.keeper, Signal::TERM).unwrap();
    holder.host.0.line("termed");
    assert!(client.mutex(&holder.path).try_lock_for(ms(300)).unwrap_err().is_busy());
    holder.host.0.shell(&format!("kill -KILL {}", holder.users[1..].join(" "))).quiet();
    free_on(&servers, &holder.path);
}

#[test]
fn the_reason_reaches_a_pipe_and_a_later_call_says_that_the_lock_was_lost() {
    let servers = start(1);
    let host = Linked::new(servers.urls());
    let script = format!(
        "( flock --lease 12s 9; trap 'flock 9; echo status $?; exit' TERM; {UNTIL_TOLD} ) 9>lock 2>&1 | cat"
    );
    let holder = host.start("sh", &script);
    host.0.line("started");
    host.0.run(&format!("break {} --reason stuck", path_of(&host.0, "lock"))).quiet();
    let out = holder.end().quiet();
    ["stuck", "descriptor 9 was lost", "status 76"].iter().for_each(|part| mentions(&out, part));
}
