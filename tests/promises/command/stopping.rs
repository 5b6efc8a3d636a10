//! No part of a job runs on without the lock.

use std::thread;

use super::*;

/// Ignores TERM, and so does its grandchild. Both write for a minute.
const STUBBORN: &str = r#"trap '' TERM
    write() { for _ in $(seq 6000); do echo "$1" >>log; sleep 0.01; done; }
    ( (write grandchild) & wait ) &
    echo $$ >started; write child"#;

/// Starts the stubborn job behind relays, has `mishap` befall it, and checks that nothing of it
/// writes once another holder has the lock. Returns how `qlock` ended.
fn succeeded_after(mishap: impl FnOnce(&Running, &[quorumlock::testing::Relay])) -> Ended {
    let servers = start(3);
    let links = servers.relays().unwrap();
    let (host, successor) = (Host::new(urls(&links)), connect(&servers).mutex("job"));
    let job = host.job("job --lease 3s", STUBBORN);
    eventually("the grandchild writes", || host.read("log").contains("grandchild"));
    mishap(&job, &links);

    let _guard = successor.try_lock_for(AMPLE).unwrap();
    let log = host.read("log");
    thread::sleep(ms(300));
    assert_eq!(host.read("log").len(), log.len(), "the job wrote after its successor started");
    assert_eq!(state(&host.line("started")), "");
    // Only now, or a `qlock` that was stopped would do the watcher's work.
    job.signal(Signal::CONT);
    job.end()
}

#[test]
fn a_job_that_is_cut_off_from_the_servers_is_dead_before_its_successor_starts() {
    succeeded_after(|_, links| links.iter().for_each(|link| link.cut())).fails(76, "stopped");
}

#[test]
fn a_job_whose_wrapper_is_killed_is_dead_before_its_successor_starts() {
    assert_eq!(succeeded_after(|job, _| job.signal(Signal::KILL)).code, None);
}

#[test]
fn a_job_whose_wrapper_is_stopped_is_dead_before_its_successor_starts() {
    succeeded_after(|job, _| job.signal(Signal::STOP)).fails(76, "stopped");
}

#[test]
fn a_watcher_that_is_killed_is_replaced() {
    let ended = succeeded_after(|job, _| {
        let first = watcher_of(job).unwrap();
        kill_process(first, Signal::KILL).unwrap();
        eventually("there is another", || watcher_of(job).is_some_and(|next| next != first));
        job.signal(Signal::STOP);
    });
    ended.fails(76, "stopped");
}

#[test]
fn a_job_whose_lock_is_broken_is_dead_before_its_successor_starts() {
    let ended = succeeded_after(|_, links| {
        mentions(Host::new(urls(links)).run("break job").quiet(), "broke \"job\", held by pid");
    });
    ended.fails(76, "forced its release");
}

#[test]
fn a_job_is_stopped_when_its_loss_is_known_and_not_only_when_its_lease_ends() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let job = host.job("job --lease 15s --grace 100ms", UNTIL_TOLD);
    host.line("started");
    host.run("break job").quiet();
    // The refused renewal leaves 10 s of the lease, and a job that ran to its deadline would leave 1 s.
    let mut left = 0;
    eventually("the lock is free", || {
        let pttl = servers[0].pttl("job");
        left = if pttl > 0 { pttl } else { left };
        pttl < 0
    });
    assert!(left > 2000, "the job ran on until {left} ms were left");
    job.end().fails(76, "forced its release");
}

#[test]
fn a_signal_at_any_moment_of_the_start_leaves_no_job_running() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for (step, signal) in (0..80).zip([Signal::KILL, Signal::TERM].into_iter().cycle()) {
        let job = host.job(&format!("job-{step}"), "echo $$ >>pids; exec sleep 60");
        thread::sleep(ms(step) / 2);
        job.signal(signal);
        job.end();
    }
    let job = host.job("last", "echo $$ >>pids; echo >started; exec sleep 60");
    host.line("started");
    job.signal(Signal::KILL);
    eventually("each job is dead", || host.read("pids").lines().all(|pid| state(pid).is_empty()));
}

#[test]
fn a_job_gets_term_and_its_grace_before_kill() {
    let servers = start(1);
    let link = servers[0].relay().unwrap();
    let host = Host::new(vec![link.url()]);
    let script = format!("exec 2>&-; trap 'sleep 0.2; echo >tidied; exit 0' TERM; {UNTIL_TOLD}");
    let job = host.job("job --lease 4s --grace 2s", &script);
    host.line("started");
    link.cut();
    job.end().fails(76, "stopped");
    assert_eq!(host.read("tidied"), "\n");
}

#[test]
fn max_hold_stops_a_job_that_hangs() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    host.job("job --max-hold 1s --grace 200ms", STUBBORN).end().fails(124, "--max-hold of 1s");
    assert!(state(&host.line("started")).is_empty() && !servers[0].has("job"));
}

#[test]
fn a_lock_that_vanished_under_a_job_is_reported() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let job = host.job("job", UNTIL_TOLD);
    host.line("started");
    // The request that writes the note would put the key back.
    eventually("the note is written", || {
        servers[0].keys().iter().any(|key| key.contains(":note:"))
    });
    servers[0].erase("job");
    host.write("end", "");
    job.end().fails(76, "may not have run alone");
}
