//! What a dead watcher leaves to a process that runs many jobs.
//!
//! The orphans of all watchers come to this one process, where nothing says whose they were. So a
//! job cannot go on without its watcher, as it does under `run`, and is killed at once.

use std::thread;
use std::time::Duration;

use rustix::process::Pid;

use super::job::{self, Job};
use super::watcher::living;

/// The longest pause between two kills of a job that will not die, such as another user's.
const SLOWEST_KILL: Duration = Duration::from_secs(1);

/// Kills the job that began with `first`, under a watcher born at `since`, and waits until it is gone.
pub fn kill(first: Pid, since: u64) {
    let (mut job, mut pause) = (Job::orphaned(first, since), Duration::from_millis(1));
    loop {
        // While this is held, no watcher is born and no orphan is reaped.
        let watchers = living();
        job.spare(&watchers);
        job.kill();
        if job.is_over(false) {
            return;
        }
        drop(watchers);
        thread::sleep(pause);
        pause = (pause * 5 / 4).min(SLOWEST_KILL);
    }
}

/// Reaps the calling thread's children. Only on Linux do orphans come to us.
pub fn reap() {
    if cfg!(target_os = "linux") {
        let _watchers = living();
        job::reap().for_each(drop);
    }
}
