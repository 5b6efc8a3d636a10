//! Killing an item of a list whose watcher has died.
//!
//! The orphans of all dead watchers come to this one process, and nothing says which job each was
//! part of. So an item cannot go on under a new watcher, as a job of `run` does.

use std::thread;

use rustix::process::Pid;

use super::running::RunningJob;
use super::timing::{FIRST_KILL_PAUSE, next_kill_pause};
use super::watcher::handle::living_watchers;
use crate::system::children::reap_children;

/// Kills the job that began with `command`, and returns when nothing is left of it.
pub fn kill(command: Pid, born_since: u64) {
    let mut job = RunningJob::orphaned(command, born_since);
    let mut pause = FIRST_KILL_PAUSE;
    loop {
        // While the list is locked, no watcher starts and no orphan is reaped. So the scan cannot
        // take a new watcher for a part of the job, or miss a process that has forked and exited.
        let watchers = living_watchers();
        job.set_other_watchers(&watchers);
        job.kill();
        if job.is_over() {
            return;
        }
        drop(watchers);
        thread::sleep(pause);
        pause = next_kill_pause(pause);
    }
}

/// Reaps the orphans that have ended. The main thread must call this now and then, because they
/// become that thread's children. Only Linux gives us orphans, so elsewhere it does nothing.
pub fn reap() {
    if cfg!(target_os = "linux") {
        let _watchers = living_watchers();
        reap_children().for_each(drop);
    }
}
