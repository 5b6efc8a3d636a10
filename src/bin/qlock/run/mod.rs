//! `run`: a job under the lock.

mod job;
mod schedule;
mod supervisor;
mod terminal;
pub mod watcher;

use nix::sys::signal::Signal;
use quorumlock::LockGuard;

use self::schedule::Timing;
use self::supervisor::{Ending, Stopped, Supervisor};
use self::terminal::Terminal;
use self::watcher::Watcher;
use crate::args::{MinHoldOn, Run};
use crate::connect::Connection;
use crate::exit::{Exit, Failure, LOST, MAX_HOLD, by_signal};
use crate::nodes::Nodes;
use crate::output::note;
use crate::signals::Signals;
use crate::take::take;

pub fn run(nodes: &Nodes, run: &Run) -> Exit {
    let (mut command, timing) = (job::command(run)?, Timing::new(run)?);
    let signals = Signals::take_over()?;
    let watcher = Watcher::start(timing.grace)?;
    let connection = Connection::open(nodes)?;
    let guard = take(&connection.0, &run.wanted, true, &signals)?;

    job::describe_lock(&mut command, run, &guard);
    let mut terminal = Terminal::find();
    let ending = Supervisor::start(command, &guard, timing, &signals, &mut terminal, watcher)
        .map(Supervisor::wait);
    let had_the_terminal = terminal.reclaim();
    let was_interrupted = ending
        .as_ref()
        .is_ok_and(|ending| ending.status.terminating_signal() == Some(Signal::SIGINT as i32));
    let exit = release(ending.and_then(|ending| judge(&ending, &guard, run)), guard, run);
    drop(connection);
    if was_interrupted && exit.is_ok() {
        terminal.share_interrupt(had_the_terminal);
    }
    exit
}

fn judge(ending: &Ending, guard: &LockGuard, run: &Run) -> Exit {
    match (ending.stopped, guard.check()) {
        (Some(Stopped::MaxHold), _) => {
            let limit = humantime::format_duration(run.max_hold.unwrap_or_default());
            Err(Failure::new(MAX_HOLD, format!("the job was stopped at its --max-hold of {limit}")))
        }
        (Some(Stopped::Lease), Err(error)) => {
            Err(Failure::new(LOST, format!("the job was stopped: {error}")))
        }
        (Some(Stopped::Lease), Ok(())) => Err(Failure::new(
            LOST,
            "the job was stopped: its lock was not renewed in time, and was about to be lost",
        )),
        (None, _) => Ok(match ending.status.exit_status() {
            Some(code) => code.try_into().unwrap_or(u8::MAX),
            None => by_signal(ending.status.terminating_signal().unwrap_or_default()),
        }),
    }
}

/// Only a lock that turns out to have been lost hides the job's own result.
fn release(exit: Exit, guard: LockGuard, run: &Run) -> Exit {
    let keeps = matches!(exit, Ok(0)) || run.min_hold_on == MinHoldOn::Always;
    match (if keeps { guard.release() } else { guard.release_now() }, exit) {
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
