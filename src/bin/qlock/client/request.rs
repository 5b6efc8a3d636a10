//! Taking the lock for `run`, `flock` and `acquire`.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use quorumlock::{Client, Error, Holder, LockGuard, Reason, Run};

use super::holder_notes::note_holders;
use super::nesting::{held_by_outer_job, waits_for_itself};
use super::quarantine::wait_out_quarantine;
use super::standby::stand_by;
use crate::cli::lock::LockOptions;
use crate::cli::record::RecordOptions;
use crate::exit::Failure;
use crate::output::is_tracing;
use crate::system::signals::Signals;

/// Others see at most this many bytes of the name of a holder's program.
const LONGEST_PROGRAM: usize = 256;

#[derive(Clone, Copy)]
pub enum LockPurpose<'a> {
    /// The lock is for running this program, and is renewed automatically. If it is lost, it is not
    /// released until the job has stopped, so that the rest of its lease keeps others out.
    Job(&'a OsStr),
    /// The lock is for the steps of a script, which extends and releases it by later commands.
    Steps,
}

/// Applies the options to a lock of any kind. It is a macro because the kinds have the same setters
/// but no trait in common.
macro_rules! with_options {
    ($lock:expr, $request:expr) => {{
        let LockRequest { options, purpose, signals, .. } = *$request;
        let is_job = matches!(purpose, LockPurpose::Job(_));
        let lock = $lock
            .lease(options.lease)
            .auto_renew(is_job)
            .release_when_lost(!is_job)
            .label(options.label.clone().unwrap_or_default())
            .program(purpose.program_name())
            .cancel_on(&signals.cancel_token);
        match options.min_hold {
            Some(min_hold) => lock.min_hold(min_hold),
            None => lock,
        }
    }};
}

impl LockPurpose<'_> {
    fn program_name(self) -> String {
        let LockPurpose::Job(program) = self else { return "qlock acquire".into() };
        let file_name = Path::new(program).file_name().unwrap_or(program);
        let mut name = file_name.to_string_lossy().into_owned();
        while name.len() > LONGEST_PROGRAM {
            name.pop();
        }
        name
    }
}

pub struct LockRequest<'a> {
    pub client: &'a Client,
    pub options: &'a LockOptions,
    pub purpose: LockPurpose<'a>,
    pub signals: &'a Signals,
}

impl LockRequest<'_> {
    /// Waits for the lock as the options say.
    pub fn lock(&self) -> Result<LockGuard, Failure> {
        if self.options.names.len() > 1 && (self.options.shared || self.options.permits.is_some()) {
            return Err(Failure::usage("--shared and --permits take one name"));
        }
        self.refuse_nesting()?;
        self.lock_within(self.options.timeout())
    }

    /// Waits for the lock for `timeout`, without checking whether an outer job holds it.
    pub fn lock_within(&self, timeout: Duration) -> Result<LockGuard, Failure> {
        let client = self.client;
        let names: Vec<_> = self.options.names.iter().map(|name| name.as_encoded_bytes()).collect();
        let take = |timeout| match self.options.permits {
            Some(permits) => {
                with_options!(client.semaphore(names[0], permits), self).try_lock_for(timeout)
            }
            None if self.options.shared => {
                with_options!(client.rwlock(names[0]), self).try_read_for(timeout)
            }
            None => with_options!(client.mutex_all(&names), self).try_lock_for(timeout),
        };
        self.wait(timeout, take, |guard, _| drop(guard.release_now()))
    }

    /// Waits to begin a run that goes on record. It returns `None` if the job is done already.
    pub fn begin_run(&self, record: &RecordOptions) -> Result<Option<Run>, Failure> {
        let [name] = self.options.names.as_slice() else {
            return Err(Failure::usage("--once, --once-per and --record take one name"));
        };
        self.refuse_nesting()?;
        let job = record.apply(with_options!(self.client.once(name.as_encoded_bytes()), self));
        let give_up = |run: Option<Run>, signal| {
            if let Some(run) = run
                && let Ok(guard) = run.finish_with(Err(Reason::Interrupted(signal)))
            {
                let _ = guard.release_now();
            }
        };
        self.wait(self.options.timeout(), |timeout| job.try_begin_for(timeout), give_up)
    }

    /// Calls `take`, and repeats it through a quarantine or an outage if the options say so. If a
    /// signal arrives during the wait, this fails. Should `take` have succeeded all the same, its
    /// result goes to `give_up` with the number of the signal.
    fn wait<T>(
        &self,
        timeout: Duration,
        take: impl Fn(Duration) -> Result<T, Error>,
        give_up: impl FnOnce(T, i32),
    ) -> Result<T, Failure> {
        let shows_holders = io::stderr().is_terminal() && !is_tracing() && !timeout.is_zero();
        let notes = shows_holders.then(|| note_holders(self.client, &self.options.names));
        let taken = if timeout.is_zero() {
            wait_out_quarantine(self.client, self.signals, self.options.wait, || take(timeout))
        } else if self.options.standby {
            stand_by(self.signals, timeout, take)
        } else {
            take(timeout)
        };
        drop(notes);

        if let Some(signal) = self.signals.take_ending_signal() {
            if let Ok(taken) = taken {
                give_up(taken, signal as i32);
            }
            return Err(Failure::by_signal(signal as i32));
        }
        taken.map_err(|error| self.failure_for(error))
    }

    fn failure_for(&self, error: Error) -> Failure {
        let code = self.options.conflict_exit_code;
        if !error.is_busy() {
            error.into()
        } else if code == 0 {
            Failure::new(0, "")
        } else if error.holder().is_some_and(Holder::is_foreign) {
            Failure::new(code, error.to_string())
        } else {
            Failure::new(code, format!("{error}. Without -n or -w, qlock waits for its turn."))
        }
    }

    fn refuse_nesting(&self) -> Result<(), Failure> {
        match held_by_outer_job(self.client, &self.options.names)? {
            Some(name) => Err(waits_for_itself(name)),
            None => Ok(()),
        }
    }
}
