//! How a job ended, and what that means for the exit status and for the job's record.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::Signal;
use quorumlock::{Error, Reason};
use rustix::io::Errno;

use super::spec::JobSpec;
use crate::exit::{
    CANNOT_RUN, Exit, Failure, LOST, MAX_HOLD, NOT_FOUND, SYSTEM, status_for_signal,
};
use crate::output::{note, printable};

pub struct JobOutcome {
    pub ending: JobEnding,
    /// The first signal that told the job to stop. Such a job may be half done, even if it exits 0.
    pub interruption: Option<Signal>,
}

pub enum JobEnding {
    /// The job ended by itself, and this is the status of its command.
    ByItself(ExitStatus),
    /// The job never ran, because its command could not be started.
    CannotStart(io::Error),
    /// The job never ran, because no watcher could be started.
    NoWatcher(io::Error),
    /// The job never ran, because too little of the lease was left and it could not be extended.
    LeaseTooShort(Error),
    Stopped(StopCause),
}

/// Why `qlock` stopped a job.
#[derive(Clone, Copy)]
pub enum StopCause {
    /// The lock was lost, or was about to be.
    Lease,
    MaxHold,
    /// Its watcher died, and no other could take over.
    WatcherDied,
    /// It is an item of a list, and would have waited for the terminal for ever.
    NeedsTerminal,
}

impl From<JobEnding> for JobOutcome {
    fn from(ending: JobEnding) -> JobOutcome {
        JobOutcome { ending, interruption: None }
    }
}

impl JobOutcome {
    /// Returns the signal that the command died of, unless it was `qlock` that stopped the job.
    pub fn fatal_signal(&self) -> Option<i32> {
        match self.ending {
            JobEnding::ByItself(status) => status.signal(),
            _ => None,
        }
    }

    pub fn exit(&self, spec: JobSpec<'_>) -> Exit {
        match &self.ending {
            JobEnding::ByItself(status) => Ok(match status.code() {
                Some(code) => code.try_into().unwrap_or(u8::MAX),
                None => status_for_signal(status.signal().unwrap_or_default()),
            }),
            JobEnding::CannotStart(error) => Err(cannot_start(spec, error)),
            JobEnding::NoWatcher(error) => Err(Failure::new(SYSTEM, error.to_string())),
            JobEnding::LeaseTooShort(error) => Err(error.into()),
            JobEnding::Stopped(cause) => Err(stopped(*cause, spec)),
        }
    }

    /// Returns what goes into the job's record, given what [`JobOutcome::exit`] returned.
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

/// Combines the job's `exit` with the result of releasing its lock. The job's own status stands,
/// unless the release shows that the lock had been lost.
pub fn after_release(exit: Exit, released: Result<(), Error>) -> Exit {
    let Err(error) = released else { return exit };
    if !error.is_lost() {
        note(error);
        return exit;
    }
    let code = exit?;
    Err(Failure::new(
        LOST,
        format!("the job ended with status {code}, but may not have run alone: {error}"),
    ))
}

/// Tells whether the system is out of processes, memory or descriptors, which is not the job's
/// fault.
pub fn is_shortage(errno: Errno) -> bool {
    matches!(errno, Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE)
}

fn stopped(cause: StopCause, spec: JobSpec<'_>) -> Failure {
    match (cause, spec.guard.check()) {
        (StopCause::MaxHold, _) => {
            let limit = humantime::format_duration(spec.timing.max_hold);
            Failure::new(MAX_HOLD, format!("the job was stopped at its --max-hold of {limit}"))
        }
        (StopCause::Lease, Err(error)) => {
            Failure::new(LOST, format!("the job was stopped: {error}"))
        }
        (StopCause::Lease, Ok(())) => Failure::new(
            LOST,
            "the job was stopped: its lock was not renewed in time, and was about to be lost. \
             Check the servers with qlock doctor. A longer --lease rides out a longer outage.",
        ),
        (StopCause::WatcherDied, _) => Failure::new(
            SYSTEM,
            "the job cannot run without its watcher, which was killed or was refused a thread",
        ),
        (StopCause::NeedsTerminal, _) => Failure::new(
            CANNOT_RUN,
            "the job was stopped: it tried to use the terminal, which an item of a list cannot have",
        ),
    }
}

fn cannot_start(spec: JobSpec<'_>, error: &io::Error) -> Failure {
    let code = match Errno::from_io_error(error) {
        Some(Errno::TIMEDOUT) => {
            return Failure::new(LOST, "the lease ran out before the job could start");
        }
        Some(Errno::NOENT) => NOT_FOUND,
        Some(errno) if is_shortage(errno) => SYSTEM,
        _ => CANNOT_RUN,
    };
    let program = printable(spec.words[0].as_encoded_bytes());
    Failure::new(code, format!("cannot run {program}: {error}"))
}
