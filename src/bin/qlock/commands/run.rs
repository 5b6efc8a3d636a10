//! `run` takes a lock, runs a job under it, and releases it when all of the job has ended.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use quorumlock::LockGuard;

use crate::cli::arguments::{MinHoldOn, RunOptions};
use crate::cli::nodes::NodeOptions;
use crate::cli::values::shell_command;
use crate::exit::{Exit, Failure};
use crate::job::checkpoint::server::CheckpointServer;
use crate::job::outcome::after_release;
use crate::job::runner::JobRunner;
use crate::job::spec::{JobSpec, check_names};
use crate::job::timing::Timing;
use crate::output::{note, quoted, trace};

pub fn run(nodes: &NodeOptions, options: &RunOptions) -> Exit {
    let words = &command_words(options)?;
    let names = &options.lock.names;
    check_names(names)?;
    let keeps_record = options.record.keeps_record()?;
    let timing = Timing::new(options.lock.lease, &options.limits)?;
    let mut runner = JobRunner::prepare(nodes)?;
    // Only a record and --min-hold depend on whether the job was interrupted.
    if keeps_record || options.lock.min_hold.is_some() {
        runner.terminal.detect_ctrl_c();
    }
    let request = runner.request(&options.lock, &words[0]);

    let (outcome, exit, guard);
    if keeps_record {
        let checkpoints = CheckpointServer::start(timing.lease)?;
        let Some(run) = request.begin_run(&options.record)? else {
            trace("the job is done, and is not run again");
            return Ok(0);
        };
        let spec = JobSpec::new(words, names, &run, timing);
        outcome = checkpoints
            .with_inbox(&run, |inbox| runner.run(JobSpec { checkpoints: Some(inbox), ..spec }));
        exit = outcome.exit(spec);
        if let (Some(signal), Ok(0)) = (outcome.interruption, &exit) {
            note(format!(
                "the job exited 0 after {signal}, so it is recorded as interrupted, and not as done"
            ));
        }
        guard = run.finish_with(outcome.result(&exit));
    } else {
        let held = request.lock()?;
        let spec = JobSpec::new(words, names, &held, timing);
        outcome = runner.run(spec);
        exit = outcome.exit(spec);
        guard = Ok(held);
    }

    let keeps_min_hold = match options.min_hold_on {
        MinHoldOn::Success => outcome.result(&exit).is_ok(),
        MinHoldOn::Failure => outcome.result(&exit).is_err(),
        MinHoldOn::Always => true,
    };
    let release = if keeps_min_hold { LockGuard::release } else { LockGuard::release_now };
    let code = runner.finish(after_release(exit, guard.and_then(release)))?;
    match outcome.fatal_signal() {
        Some(signal) => Err(Failure::by_signal(signal)),
        None => Ok(code),
    }
}

fn command_words(options: &RunOptions) -> Result<Vec<OsString>, Failure> {
    match &options.script {
        Some(script) => {
            refuse_missing_dashes(&options.lock.names, script)?;
            Ok(shell_command(script))
        }
        None if options.command.is_empty() => Err(Failure::usage(
            "no command was given: put -- before it, as in qlock run NAME -- COMMAND, or use -c",
        )),
        None => Ok(options.command.clone()),
    }
}

/// Refuses `qlock run demo bash -c '…'`, where the user has forgotten the `--`. It would parse,
/// with `bash` as a second lock name and `-c` as our own option.
fn refuse_missing_dashes(names: &[OsString], script: &OsStr) -> Result<(), Failure> {
    let words: Vec<_> = env::args_os().collect();
    let has_script = |word: &OsString| word.as_encoded_bytes().ends_with(script.as_encoded_bytes());
    let before_script = &words[..words.iter().rposition(has_script).unwrap_or(0)];
    for name in names.iter().skip(1) {
        if before_script.contains(name) && is_program(name) {
            return Err(Failure::usage(format!(
                "{} is a program, but here it would be a lock's name. To run it, put -- before it; to lock it, put -c before the names",
                quoted(name.as_encoded_bytes())
            )));
        }
    }
    Ok(())
}

fn is_program(name: &OsStr) -> bool {
    let is_executable = |file: &Path| {
        file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if name.as_encoded_bytes().contains(&b'/') {
        return is_executable(name.as_ref());
    }
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| is_executable(&folder.join(name)))
}
