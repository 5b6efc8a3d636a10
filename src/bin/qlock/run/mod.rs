//! `run`: a job under the lock.

pub mod duty;
mod family;
mod job;
mod line;
mod process;
mod runner;
mod schedule;
mod supervisor;
mod terminal;
mod watcher;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use quorumlock::{Error, LockGuard};

pub use self::runner::Runner;
pub use self::schedule::Timing;
#[cfg(target_os = "linux")]
pub use self::{process::Process, process::listing, schedule::Deadlines, schedule::now};
use crate::args::{MinHoldOn, Run};
use crate::exit::{Exit, Failure, LOST};
use crate::nodes::Nodes;
use crate::output::{note, shown, trace};

pub fn run(nodes: &Nodes, run: &Run) -> Exit {
    let words = command(run)?;
    let mut runner =
        Runner::prepare(nodes, Timing::new(run.wanted.lease, run.grace, run.max_hold)?)?;
    let request = runner.request(&run.wanted, &words[0]);
    let (exit, guard) = if !run.recording.is_wanted() {
        let guard = request.lock()?;
        (runner.run(&words, &run.wanted.names, &guard), Ok(guard))
    } else if let Some(recorded) = request.run(&run.recording)? {
        let exit = runner.run(&words, &run.wanted.names, &recorded);
        let status = exit.as_ref().map_or_else(|failure| failure.code, |code| *code);
        (exit, recorded.finish(status.into()))
    } else {
        trace("the job is done, and is not run again");
        return Ok(0);
    };
    let keeps = match run.min_hold_on {
        MinHoldOn::Success => matches!(exit, Ok(0)),
        MinHoldOn::Failure => !matches!(exit, Ok(0)),
        MinHoldOn::Always => true,
    };
    let release = if keeps { LockGuard::release } else { LockGuard::release_now };
    runner.finish(after_release(exit, guard.and_then(release)))
}

/// The words that have the user's shell run `script`.
pub fn in_shell(script: &OsStr) -> Vec<OsString> {
    let shell = env::var_os("SHELL").filter(|shell| !shell.is_empty());
    vec![shell.unwrap_or("/bin/sh".into()), "-c".into(), script.into()]
}

fn command(run: &Run) -> Result<Vec<OsString>, Failure> {
    match &run.script {
        Some(script) => {
            warn_of_missing_dashes(&run.wanted.names, script);
            Ok(in_shell(script))
        }
        None if run.command.is_empty() => Err(Failure::usage(
            "no command was given: put -- before it, as in qlock run NAME -- COMMAND, or use -c",
        )),
        None => Ok(run.command.clone()),
    }
}

/// In `qlock run demo bash -c '…'`, the `-c` is ours and `bash` is a second name.
fn warn_of_missing_dashes(names: &[OsString], script: &OsStr) {
    let before: Vec<_> = env::args_os().take_while(|word| word != script).collect();
    if let Some(name) = names.iter().skip(1).find(|name| before.contains(name) && is_program(name))
    {
        let name = shown(name.as_encoded_bytes());
        note(format!(
            "warning: \"{name}\" is taken as a lock's name. To run it, put -- before it; to lock it without this warning, put -c before the names"
        ));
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
