//! Python's lock client and ours exclude each other.

use std::process::Command;
use std::thread;

use crate::support::child::Child;
use crate::support::*;

/// A Python that has redis-py. Debian's packages are seen only by Debian's own.
fn python() -> Command {
    let has_it = |program: &&str| {
        Command::new(program)
            .args(["-c", "import redis"])
            .output()
            .is_ok_and(|ran| ran.status.success())
    };
    let found = ["python3", "/usr/bin/python3"].into_iter().find(has_it);
    Command::new(found.expect("redis-py is missing: scripts/test installs it"))
}

#[test]
fn our_lock_and_redis_pys_exclude_each_other() {
    const SCRIPT: &str = "
import redis, sys
lock = redis.Redis.from_url(sys.argv[1]).lock('job', timeout=600)
for step in lock.acquire, lock.release, lambda: lock.acquire(blocking=False), lock.acquire:
    print('child says:', step(), flush=True)
    input()
";
    let servers = start(1);
    let client = connect(&servers);
    let mut theirs = Child::spawn(python().args(["-c", SCRIPT, &servers[0].url()]));
    assert_eq!(theirs.hear(), "True");
    let ours = client.mutex("job");
    assert!(ours.try_lock().unwrap_err().holder().unwrap().is_foreign());

    let waiter = thread::spawn(move || ours.lock().unwrap());
    queued(&client, "job", 1);
    theirs.proceed();
    assert_eq!(theirs.hear(), "None");
    let guard = joined(waiter);
    theirs.proceed();
    assert_eq!(theirs.hear(), "False");
    theirs.proceed();
    guard.release().unwrap();
    assert_eq!(theirs.hear(), "True");
}
