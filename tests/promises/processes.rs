//! Separate processes, which can be killed, paused and lied to about the time.

use quorumlock::Client;
use rustix::process::Signal;

use crate::support::child::{self, Child};
use crate::support::*;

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
    assert!(tokens.is_sorted_by(|a, b| a < b));
    // They follow the servers' clocks, which no host has moved.
    assert!(u128::from(tokens[3] - tokens[0]) < HOUR.as_micros(), "{tokens:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn tokens_rise_when_the_nodes_restart_after_a_host_whose_clock_was_a_day_ahead() {
    if child::is_child() {
        let client = quorumlock::ClientBuilder::from_env().unwrap().lazy(true).connect().unwrap();
        return child::say(client.mutex("job").lock().unwrap().fencing_token());
    }
    let (mut servers, clocks) = (start(3), child::Clocks::new());
    clocks.shift(86_400, 0);
    let mut ahead = Child::spawn(clocks.apply(&mut child::command(&servers.urls())));
    ahead.succeeds();
    let before: u64 = ahead.hear().parse().unwrap();

    servers.iter_mut().for_each(|server| server.restart().unwrap());
    let client = patient(servers.urls()).quarantine(secs(1)).connect().unwrap();
    let after = client.mutex("job").lock().unwrap().fencing_token();
    assert!(after > before, "the token fell from {before} to {after}");
}
