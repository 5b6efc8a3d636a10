//! How a job ended, as an exit status and for its record.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::Signal;
use quorumlock::{Error, Reason};
use rustix::io::Errno;

use super::schedule::Timing;
use super::task::Task;
use crate::exit::{CANNOT_RUN, Exit, Failure, LOST, MAX_HOLD, NOT_FOUND, SYSTEM, by_signal};
use crate::output::shown;

pub struct Outcome {
    pub ending: Ending,
    /// The first signal that told the job to stop. Whatever it exits with, it may not be done.
    pub interruption: Option<Signal>,
}

pub enum Ending {
    /// The job ended by itself, and its first process with this status.
    Own(ExitStatus),
    /// It never ran.
    Refused(io::Error),
    /// It never ran, because no watcher could be started.
    Unwatched(io::Error),
    /// It never ran, because too little of the lease was left.
    Unrenewed(Error),
    Stopped(Stop),
}

/// Why we ended a job.
#[derive(Clone, Copy)]
pub enum Stop {
    Lease,
    MaxHold,
    /// Its watcher died, and no other could take over.
    Unwatched,
    /// It is an item of a list, and would have waited for the terminal for ever.
    Terminal,
}

impl Outcome {
    /// The signal that the job died of, unless we had to stop it.
    pub fn fatal_signal(&self) -> Option<i32> {
        match self.ending {
            Ending::Own(status) => status.signal(),
            _ => None,
        }
    }

    pub fn exit(&self, task: Task<'_>, timing: Timing) -> Exit {
        match &self.ending {
            Ending::Own(status) => Ok(match status.code() {
                Some(code) => code.try_into().unwrap_or(u8::MAX),
                None => by_signal(status.signal().unwrap_or_default()),
            }),
            Ending::Refused(error) => Err(refused(task, error)),
            Ending::Unwatched(error) => Err(Failure::new(SYSTEM, error.to_string())),
            Ending::Unrenewed(error) => Err(error.into()),
            Ending::Stopped(stop) => Err(stopped(*stop, task, timing)),
        }
    }

    /// What goes on record. `exit` is what [`Outcome::exit`] gave.
    pub fn result(&self, exit: &Exit) -> Result<(), Reason> {
        if let Some(signal) = self.interruption {
            return Err(Reason::Interrupted(signal as i32));
        }
        if let Some(signal) = self.fatal_signal() {
            return Err(Reason::Signal(signal));
        }
        match exit {
            Ok(0) => Ok(()),
            Ok(code) => Err(Reason::ExitStatus((*code).into())),
            Err(Failure { code: MAX_HOLD, .. }) => Err(Reason::MaxHold),
            Err(Failure { code: LOST, .. }) => Err(Reason::LockLost),
            Err(failure) => Err(Reason::ExitStatus(failure.code.into())),
        }
    }
}

fn stopped(stop: Stop, task: Task<'_>, timing: Timing) -> Failure {
    match (stop, task.guard.check()) {
        (Stop::MaxHold, _) => {
            let limit = humantime::format_duration(timing.max_hold);
            Failure::new(MAX_HOLD, format!("the job was stopped at its --max-hold of {limit}"))
        }
        (Stop::Lease, Err(error)) => Failure::new(LOST, format!("the job was stopped: {error}")),
        (Stop::Lease, Ok(())) => Failure::new(
            LOST,
            "the job was stopped: its lock was not renewed in time, and was about to be lost",
        ),
        (Stop::Unwatched, _) => Failure::new(
            SYSTEM,
            "the job cannot run without its watcher, which was killed or was refused a thread",
        ),
        (Stop::Terminal, _) => Failure::new(
            CANNOT_RUN,
            "the job was stopped: it tried to use the terminal, which an item of a list cannot have",
        ),
    }
}

fn refused(task: Task<'_>, error: &io::Error) -> Failure {
    let code = match Errno::from_io_error(error) {
        Some(Errno::TIMEDOUT) => {
            return Failure::new(LOST, "the lease ran out before the job could start");
        }
        Some(Errno::NOENT) => NOT_FOUND,
        Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => SYSTEM,
        _ => CANNOT_RUN,
    };
    Failure::new(code, format!("cannot run {}: {error}", shown(task.words[0].as_encoded_bytes())))
}
