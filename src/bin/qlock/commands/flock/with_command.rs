//! `flock FILE COMMAND` runs a job under the lock of a file.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use super::names;
use super::two_read_locks::TwoReadLocks;
use crate::cli::arguments::LimitOptions;
use crate::cli::flock::FlockOptions;
use crate::cli::nodes::NodeOptions;
use crate::client::nesting::{held_by_outer_job, waits_for_itself};
use crate::exit::{BUSY, CANNOT_RUN, Exit, Failure, NOT_FOUND, UNAVAILABLE};
use crate::job::outcome::after_release;
use crate::job::runner::JobRunner;
use crate::job::spec::JobSpec;
use crate::job::timing::Timing;
use crate::output::printable;

pub fn run(nodes: &NodeOptions, flock: &FlockOptions, file: &OsStr, words: &[OsString]) -> Exit {
    let options = flock.lock_options(names::of_file(file)?);
    let read_locks = TwoReadLocks::needed_for(flock, &options.names);
    let lease = read_locks.as_ref().map_or(flock.lease, TwoReadLocks::lease_of_job);
    let timing = Timing::new(lease, &LimitOptions { close: flock.close, ..Default::default() })?;
    let began = Instant::now();
    let mut runner = JobRunner::prepare(nodes)?;

    // If an outer job holds the lock, `run` refuses at once. flock(1) does not: it shares the lock
    // or finds it busy. We do the same, except that a wait with no timeout becomes a single try,
    // because it might never end.
    let is_endless = options.timeout() == Duration::MAX;
    let request = runner.request(&options, &words[0]);
    let held_outside = held_by_outer_job(request.client, &options.names)?.filter(|_| is_endless);
    let timeout = if held_outside.is_some() { Duration::ZERO } else { options.timeout() };
    let taken = match &read_locks {
        Some(locks) => locks
            .take(&runner, &words[0], timeout)
            .map(|(guard, path_lock)| (guard, Some(path_lock))),
        None => request.lock_within(timeout).map(|guard| (guard, None)),
    };
    let (guard, path_lock) = taken.map_err(|failure| match held_outside {
        Some(name) if failure.code == BUSY => waits_for_itself(name),
        _ => flock.translate_busy(failure),
    })?;

    flock.print_if_verbose(began, words.first());
    // `QLOCK_NAME` has only the file's name as the user spelled it.
    let names = &options.names[..1];
    let path_guard = path_lock.as_ref().map(|lock| &lock.guard);
    let spec = JobSpec { path_guard, ..JobSpec::new(words, names, &guard, timing) };
    let mut exit = runner.run(spec).exit(spec);
    if let Err(Failure { code: code @ (CANNOT_RUN | NOT_FOUND), .. }) = &mut exit {
        // This is flock(1)'s status for a command that cannot be run.
        *code = UNAVAILABLE;
    }
    exit = after_release(exit, guard.release());
    if let Some(path_lock) = path_lock {
        exit = path_lock.release(exit);
    }
    runner.finish(exit)
}

/// Runs the command with no lock. flock(1) does that under `-u`, because it unlocks a file that it
/// has only just opened.
pub fn run_unlocked(flock: &FlockOptions, words: &[OsString]) -> Exit {
    flock.print_if_verbose(Instant::now(), words.first());
    let error = Command::new(&words[0]).args(&words[1..]).exec();
    let program = printable(words[0].as_encoded_bytes());
    Err(Failure::new(UNAVAILABLE, format!("cannot run {program}: {error}")))
}
