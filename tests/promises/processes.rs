//! Separate processes, which can be killed, paused and lied to about the time.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use quorumlock::{Client, ClientBuilder};
use rustix::process::Signal;

use crate::support::child::{self, Child};
use crate::support::*;

/// The count and the last holder's token, in a file that nothing but the lock protects.
fn read_ledger(path: &Path) -> (u64, u64) {
    let text = fs::read_to_string(path).unwrap();
    let (count, token) = text.split_once(' ').unwrap();
    (count.parse().unwrap(), token.parse().unwrap())
}

fn add_to_ledger(ledger: &Path) {
    let client = ClientBuilder::from_env()
        .unwrap()
        .quarantine(secs(3))
        .outage_timeout(AMPLE)
        .connect()
        .unwrap();
    let mutex = client.mutex("ledger").lease(secs(3));
    let mut turns = 0;
    while turns < 100_000 && !ledger.with_extension("stop").exists() {
        let guard = mutex.lock().unwrap();
        let (count, token) = read_ledger(ledger);
        assert!(guard.fencing_token() > token);
        thread::sleep(ms(1));
        let draft = ledger.with_extension(std::process::id().to_string());
        fs::write(&draft, format!("{} {}", count + 1, guard.fencing_token())).unwrap();
        fs::rename(draft, ledger).unwrap();
        drop(guard);
        turns += 1;
        thread::sleep(ms(5));
    }
    child::say(turns);
}

#[test]
fn eight_processes_lose_no_update_while_a_minority_fails() {
    if child::is_child() {
        return add_to_ledger(&PathBuf::from(env::var_os("LEDGER").unwrap()));
    }
    let mut servers = start(5);
    let folder = tempfile::tempdir().unwrap();
    let ledger = folder.path().join("ledger");
    fs::write(&ledger, "0 0").unwrap();
    let mut workers: Vec<_> = (0..8)
        .map(|_| Child::spawn(child::command(&servers.urls()).env("LEDGER", &ledger)))
        .collect();
    let progress = || {
        let goal = read_ledger(&ledger).0 + 100;
        eventually("the workers make progress", || read_ledger(&ledger).0 >= goal);
    };

    progress();
    servers[..2].iter_mut().for_each(|server| server.kill().unwrap());
    progress();
    servers[..2].iter_mut().for_each(|server| server.restart().unwrap());
    progress();
    servers[2..4].iter().for_each(|server| server.freeze().unwrap());
    progress();
    servers[2..4].iter().for_each(|server| server.thaw().unwrap());
    progress();
    servers[4].restart().unwrap();
    servers[0].freeze().unwrap();
    progress();
    servers[0].thaw().unwrap();

    fs::write(ledger.with_extension("stop"), "").unwrap();
    let turns: Vec<u64> = workers.iter().map(|worker| worker.hear().parse().unwrap()).collect();
    workers.iter_mut().for_each(Child::succeeds);
    assert_eq!(read_ledger(&ledger).0, turns.iter().sum::<u64>());
    assert!(turns.iter().all(|turns| *turns > 0), "{turns:?}");
}

/// In the child: holds a lock, and reports its token and then, each time that it is asked, its time left.
fn hold_and_report(lease_ms: u64, auto_renew: bool) {
    let guard = Client::from_env()
        .unwrap()
        .mutex("job")
        .lease(ms(lease_ms))
        .auto_renew(auto_renew)
        .lock()
        .unwrap();
    child::say(guard.fencing_token());
    for _ in 0..10 {
        child::await_parent();
        child::say(guard.remaining().as_millis());
    }
}

fn remaining(holder: &mut Child) -> u64 {
    holder.proceed();
    holder.hear().parse().unwrap()
}

#[test]
fn a_killed_holders_lock_expires() {
    if child::is_child() {
        return hold_and_report(1500, true);
    }
    let servers = start(3);
    let holder = Child::spawn(&mut child::command(&servers.urls()));
    let token: u64 = holder.hear().parse().unwrap();
    let mutex = connect(&servers).mutex("job");
    assert_eq!(mutex.try_lock().unwrap_err().holder().unwrap().pid(), Some(holder.pid()));
    holder.signal(Signal::KILL);
    assert!(mutex.try_lock_for(AMPLE).unwrap().fencing_token() > token);
}

#[test]
fn a_holder_that_was_paused_past_its_lease_knows_at_once() {
    if child::is_child() {
        return hold_and_report(1500, true);
    }
    let servers = start(3);
    let mut holder = Child::spawn(&mut child::command(&servers.urls()));
    let token: u64 = holder.hear().parse().unwrap();
    holder.signal(Signal::STOP);
    let successor = connect(&servers).mutex("job").try_lock_for(AMPLE).unwrap();
    holder.proceed();
    holder.signal(Signal::CONT);
    assert_eq!(holder.hear(), "0");
    assert!(successor.fencing_token() > token);
    successor.release().unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn a_guard_ignores_steps_of_the_wall_clock_and_counts_sleep() {
    if child::is_child() {
        return hold_and_report(600_000, false);
    }
    let (servers, clocks) = (start(1), child::Clocks::new());
    let mut holder = Child::spawn(clocks.apply(&mut child::command(&servers.urls())));
    holder.hear();
    for wall in [-3600, 3600] {
        clocks.shift(wall, 0);
        assert!((500_000..594_000).contains(&remaining(&mut holder)));
    }
    clocks.shift(0, 400);
    assert!((100_000..194_000).contains(&remaining(&mut holder)));
    clocks.shift(0, 600);
    assert_eq!(remaining(&mut holder), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn tokens_rise_between_hosts_whose_clocks_disagree() {
    if child::is_child() {
        return child::say(
            Client::from_env().unwrap().mutex("job").lock().unwrap().fencing_token(),
        );
    }
    let (servers, clocks) = (start(3), child::Clocks::new());
    let tokens = [0, 86_400, -86_400, 0].map(|wall| {
        clocks.shift(wall, 0);
        let mut host = Child::spawn(clocks.apply(&mut child::command(&servers.urls())));
        host.succeeds();
        host.hear().parse::<u64>().unwrap()
    });
    assert!(tokens.is_sorted_by(|a, b| a < b) && tokens[1] - tokens[0] > 86_400_000_000);
}
