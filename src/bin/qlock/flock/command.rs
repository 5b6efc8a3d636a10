//! `flock FILE COMMAND`: a job under the lock of a file.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use super::names;
use super::options::Flock;
use super::readers::Shares;
use crate::exit::{BUSY, CANNOT_RUN, Exit, Failure, NOT_FOUND, UNAVAILABLE};
use crate::nesting::{nested_in, waits_for_itself};
use crate::nodes::Nodes;
use crate::output::shown;
use crate::run::{Runner, Timing, after_release};

pub fn run(nodes: &Nodes, flock: &Flock, file: &OsStr, words: &[OsString]) -> Exit {
    let wanted = flock.wanted(names::of_file(file)?);
    let shares = Shares::needed_for(flock, &wanted.names);
    let lease = shares.as_ref().map_or(flock.lease, Shares::lease_of_job);
    let timing = Timing::new(lease, None, None)?.ending_with_first(flock.close);
    let (began, mut runner) = (Instant::now(), Runner::prepare(nodes, timing)?);

    // Inside a job that has the name, flock(1) shares it or is refused. Only an endless wait is cut short.
    let is_endless = wanted.timeout() == Duration::MAX;
    let request = runner.request(&wanted, &words[0]);
    let nest = nested_in(request.client, &wanted.names)?.filter(|_| is_endless);
    let timeout = if nest.is_some() { Duration::ZERO } else { wanted.timeout() };
    let taken = match &shares {
        Some(shares) => {
            shares.take(&runner, &words[0], timeout).map(|(guard, second)| (guard, Some(second)))
        }
        None => request.lock_within(timeout).map(|guard| (guard, None)),
    };
    let (guard, second) = taken.map_err(|failure| match nest {
        Some(name) if failure.code == BUSY => waits_for_itself(name),
        _ => flock.refusal(failure),
    })?;

    flock.report(began, words.first());
    // The job knows its lock by the spelling alone.
    let exit =
        runner.run(words, &wanted.names[..1], &guard).map_err(|failure| match failure.code {
            CANNOT_RUN | NOT_FOUND => Failure { code: UNAVAILABLE, ..failure },
            _ => failure,
        });
    let mut exit = after_release(exit, guard.release());
    if let Some(second) = second {
        exit = second.release(exit);
    }
    runner.finish(exit)
}

/// Under `-u`, flock(1) unlocks a file that it has only just opened, and so runs the command with no lock.
pub fn run_unlocked(flock: &Flock, words: &[OsString]) -> Exit {
    flock.report(Instant::now(), words.first());
    let error = Command::new(&words[0]).args(&words[1..]).exec();
    let program = shown(words[0].as_encoded_bytes());
    Err(Failure::new(UNAVAILABLE, format!("cannot run {program}: {error}")))
}
