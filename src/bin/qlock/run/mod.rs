//! `run`: a job under the lock.

mod crew;
pub mod duty;
mod family;
mod job;
mod line;
mod lingering;
mod orphans;
mod outcome;
mod process;
mod runner;
mod schedule;
pub mod sentry;
mod supervisor;
mod task;
mod terminal;
mod watcher;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use quorumlock::{Error, LockGuard};

pub use self::crew::Crew;
pub use self::outcome::{Ending, Outcome};
pub use self::runner::Runner;
pub use self::schedule::Timing;
pub use self::task::Task;
#[cfg(target_os = "linux")]
pub use self::{process::Process, process::listing, schedule::Deadlines, schedule::now};
use crate::args::{Limits, MinHoldOn, Run};
use crate::checkpoint::Office;
use crate::exit::{Exit, Failure, LOST};
use crate::nodes::Nodes;
use crate::output::{note, shown, trace};

pub fn run(nodes: &Nodes, run: &Run) -> Exit {
    let (words, names) = (&command(run)?, &run.wanted.names);
    let (is_recorded, timing) =
        (run.recording.is_wanted()?, timing(run.wanted.lease, &run.limits)?);
    let mut runner = Runner::prepare(nodes, timing)?;
    if is_recorded || run.wanted.min_hold.is_some() {
        runner.watch_keys();
    }
    let office = is_recorded.then(|| Office::open(timing.lease)).transpose()?;
    let request = runner.request(&run.wanted, &words[0]);

    let (outcome, exit, guard);
    if let Some(office) = office {
        let Some(recorded) = request.run(&run.recording)? else {
            trace("the job is done, and is not run again");
            return Ok(0);
        };
        let task = Task { words, names, guard: &recorded, desk: None };
        outcome =
            office.attend(&recorded, |desk| runner.run_task(Task { desk: Some(desk), ..task }));
        exit = outcome.exit(task, timing);
        if let (Some(signal), Ok(0)) = (outcome.interruption, &exit) {
            note(format!(
                "the job exited 0 after {signal}, so it is recorded as interrupted, and not as done"
            ));
        }
        guard = recorded.finish_with(outcome.result(&exit));
    } else {
        let held = request.lock()?;
        let task = Task { words, names, guard: &held, desk: None };
        outcome = runner.run_task(task);
        exit = outcome.exit(task, timing);
        guard = Ok(held);
    }

    let keeps = match run.min_hold_on {
        MinHoldOn::Success => outcome.result(&exit).is_ok(),
        MinHoldOn::Failure => outcome.result(&exit).is_err(),
        MinHoldOn::Always => true,
    };
    let release = if keeps { LockGuard::release } else { LockGuard::release_now };
    let code = runner.finish(after_release(exit, guard.and_then(release)))?;
    outcome.fatal_signal().map_or(Ok(code), |signal| Err(Failure::by_signal(signal)))
}

pub fn timing(lease: Duration, limits: &Limits) -> Result<Timing, Failure> {
    Ok(Timing::new(lease, limits.grace, limits.max_hold)?.ending_with_first(limits.close))
}

/// The words that have the user's shell run `script`.
pub fn in_shell(script: &OsStr) -> Vec<OsString> {
    let shell = env::var_os("SHELL").filter(|shell| !shell.is_empty());
    vec![shell.unwrap_or("/bin/sh".into()), "-c".into(), script.into()]
}

fn command(run: &Run) -> Result<Vec<OsString>, Failure> {
    match &run.script {
        Some(script) => {
            refuse_missing_dashes(&run.wanted.names, script)?;
            Ok(in_shell(script))
        }
        None if run.command.is_empty() => Err(Failure::usage(
            "no command was given: put -- before it, as in qlock run NAME -- COMMAND, or use -c",
        )),
        None => Ok(run.command.clone()),
    }
}

/// In `qlock run demo bash -c '…'`, the `-c` is ours and `bash` is a second name.
fn refuse_missing_dashes(names: &[OsString], script: &OsStr) -> Result<(), Failure> {
    let words: Vec<_> = env::args_os().collect();
    let has_script = |word: &OsString| word.as_encoded_bytes().ends_with(script.as_encoded_bytes());
    let before = &words[..words.iter().rposition(has_script).unwrap_or(0)];
    match names.iter().skip(1).find(|name| before.contains(name) && is_program(name)) {
        Some(name) => Err(Failure::usage(format!(
            "\"{}\" is a program, but here it would be a lock's name. To run it, put -- before it; to lock it, put -c before the names",
            shown(name.as_encoded_bytes())
        ))),
        None => Ok(()),
    }
}

fn is_program(name: &OsStr) -> bool {
    let runs = |file: &Path| {
        file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    match name.as_encoded_bytes().contains(&b'/') {
        true => runs(name.as_ref()),
        false => env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .any(|folder| runs(&folder.join(name))),
    }
}

/// Only a lock that turns out to have been lost hides the job's own result.
pub fn after_release(exit: Exit, released: Result<(), Error>) -> Exit {
    match (released, exit) {
        (Err(error), Ok(code)) if error.is_lost() => Err(Failure::new(
            LOST,
            format!("the job ended with status {code}, but may not have run alone: {error}"),
        )),
        (Err(error), exit) if !error.is_lost() => {
            note(error);
            exit
        }
        (_, exit) => exit,
    }
}
