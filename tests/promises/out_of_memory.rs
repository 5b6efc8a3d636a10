//! A server that is out of memory still serves those who hold its locks.

use quorumlock::LockGuard;
use quorumlock::testing::Server;

use crate::support::*;

fn exhaust(server: &Server) {
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
}

#[track_caller]
fn renew_and_release(server: &Server, guards: [LockGuard; 2]) {
    exhaust(server);
    for guard in guards {
        guard.extend(HOUR).unwrap();
        assert!(server.pttl("shared") > 3_500_000);
        guard.release().unwrap();
    }
    assert_eq!(server.keys(), [COUNTERS]);
}

#[test]
fn readers_renew_and_release() {
    let servers = start(1);
    let lock = connect(&servers).rwlock("shared");
    renew_and_release(&servers[0], [lock.read().unwrap(), lock.read().unwrap()]);
}

#[test]
fn permit_holders_renew_and_release() {
    let servers = start(1);
    let pool = connect(&servers).semaphore("shared", 2);
    renew_and_release(&servers[0], [pool.lock().unwrap(), pool.lock().unwrap()]);
}

#[test]
fn a_release_keeps_min_hold() {
    let servers = start(1);
    let client = connect(&servers);
    let guards = [
        ("mutex", client.mutex("mutex").min_hold(HOUR).lock().unwrap()),
        ("readers", client.rwlock("readers").min_hold(HOUR).read().unwrap()),
        ("permits", client.semaphore("permits", 2).min_hold(HOUR).lock().unwrap()),
    ];
    exhaust(&servers[0]);
    for (name, guard) in guards {
        guard.release().unwrap();
        assert!(servers[0].pttl(name) > 3_500_000, "{name}");
    }
}

#[test]
fn a_release_can_be_forced() {
    let servers = start(1);
    let client = connect(&servers);
    let guards = ["later", "now"].map(|name| client.mutex(name).lease(HOUR).lock().unwrap());
    exhaust(&servers[0]);
    assert_eq!(client.force_release("later").run().unwrap().len(), 1);
    assert_eq!(client.force_release("now").now().run().unwrap().len(), 1);
    assert!(servers[0].has("later") && !servers[0].has("now"));
    for guard in guards {
        mentions(guard.verify().unwrap_err(), "someone forced its release");
    }
}
