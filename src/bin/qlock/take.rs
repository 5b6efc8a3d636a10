//! Taking the lock for `run`, `flock` and `acquire`. The doc comments of the options are the help text.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::Path;
use std::thread;
use std::time::Duration;

use clap::Args;
use crossbeam_channel::{Sender, bounded};
use quorumlock::{Client, Error, Holder, LockGuard, Reason, Run};

use crate::exit::{BUSY, Failure};
use crate::inspect::text::described;
use crate::nesting::{nested_in, waits_for_itself};
use crate::output::{is_tracing, note, shown};
use crate::quarantine::ride_out;
use crate::recording::Recording;
use crate::signals::Signals;
use crate::standby::stand_by;
use crate::usage::duration;

/// The most bytes of its name that a holder's note keeps.
const LONGEST_PROGRAM: usize = 256;

/// Which lock to take, and how.
#[derive(Args, Default)]
pub struct Wanted {
    /// The lock's name; several are taken all or none
    #[arg(required = true, value_name = "NAME")]
    pub names: Vec<OsString>,
    /// Do not wait
    #[arg(short, long, aliases = ["nb", "nonblocking"])]
    pub nonblock: bool,
    /// Wait at most this long [default: for ever]
    #[arg(short, long, visible_alias = "timeout", value_name = "DURATION", value_parser = duration)]
    pub wait: Option<Duration>,
    /// Go on waiting through any outage of the servers
    #[arg(long, conflicts_with = "nonblock")]
    pub standby: bool,
    /// The exit status when the lock is busy; if it is 0, nothing is printed
    #[arg(short = 'E', long, value_name = "N", default_value_t = BUSY)]
    pub conflict_exit_code: u8,
    /// Share the lock with other readers
    #[arg(short, long, overrides_with = "exclusive")]
    pub shared: bool,
    /// Hold the lock alone, which is the default
    #[arg(short = 'x', short_alias = 'e', long, overrides_with = "shared")]
    pub exclusive: bool,
    /// Take one of K permits
    #[arg(long, value_name = "K", conflicts_with_all = ["shared", "exclusive"])]
    pub permits: Option<usize>,
    /// How long the lock lasts without a renewal
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30s")]
    pub lease: Duration,
    /// Keep others out for this long from the start, even after the release
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub min_hold: Option<Duration>,
    /// What others see beside the holder's host and pid
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
}

impl Wanted {
    pub fn timeout(&self) -> Duration {
        if self.nonblock { Duration::ZERO } else { self.wait.unwrap_or(Duration::MAX) }
    }
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Running this program. The guard renews itself, and outlasts a loss until the job has stopped.
    Job(&'a OsStr),
    /// Holding the lock across the steps of a script.
    Steps,
}

/// Gives any kind of lock the options that they share.
macro_rules! configured {
    ($lock:expr, $request:expr) => {{
        let Request { wanted, purpose, signals, .. } = *$request;
        let (renews, program) = match purpose {
            Purpose::Job(program) => (true, Path::new(program).file_name().unwrap_or(program)),
            Purpose::Steps => (false, "qlock acquire".as_ref()),
        };
        let lock = $lock.lease(wanted.lease).auto_renew(renews).release_when_lost(!renews);
        let lock = lock.label(wanted.label.clone().unwrap_or_default());
        let program = program.to_string_lossy();
        let start = (0..=LONGEST_PROGRAM).rev().find_map(|end| program.get(..end));
        let lock = lock.program(start.unwrap_or_default()).cancel_on(&signals.ended);
        wanted.min_hold.into_iter().fold(lock, |lock, span| lock.min_hold(span))
    }};
}

pub struct Request<'a> {
    pub client: &'a Client,
    pub wanted: &'a Wanted,
    pub purpose: Purpose<'a>,
    pub signals: &'a Signals,
}

impl Request<'_> {
    /// Waits for the lock as the options say.
    pub fn lock(&self) -> Result<LockGuard, Failure> {
        if self.wanted.names.len() > 1 && (self.wanted.shared || self.wanted.permits.is_some()) {
            return Err(Failure::usage("--shared and --permits take one name"));
        }
        self.refuse_nesting()?;
        self.lock_within(self.wanted.timeout())
    }

    /// The same with another `timeout`, and also inside a job that holds the name.
    pub fn lock_within(&self, timeout: Duration) -> Result<LockGuard, Failure> {
        let client = self.client;
        let names: Vec<_> = self.wanted.names.iter().map(|name| name.as_encoded_bytes()).collect();
        let ask = |timeout| match self.wanted.permits {
            Some(permits) => {
                configured!(client.semaphore(names[0], permits), self).try_lock_for(timeout)
            }
            None if self.wanted.shared => {
                configured!(client.rwlock(names[0]), self).try_read_for(timeout)
            }
            None => configured!(client.mutex_all(&names), self).try_lock_for(timeout),
        };
        self.wait(timeout, ask, |guard, _| drop(guard.release_now()))
    }

    /// Waits to begin a run that goes on record. There is none if the job is done.
    pub fn run(&self, recording: &Recording) -> Result<Option<Run>, Failure> {
        let [name] = self.wanted.names.as_slice() else {
            return Err(Failure::usage("--once, --once-per and --record take one name"));
        };
        self.refuse_nesting()?;
        let job = recording.apply(configured!(self.client.once(name.as_encoded_bytes()), self));
        let (timeout, give_up) = (self.wanted.timeout(), |run: Option<Run>, signal| {
            let ended = run.map(|run| run.finish_with(Err(Reason::Interrupted(signal))));
            let _ = ended.map(|guard| guard.and_then(LockGuard::release_now));
        });
        self.wait(timeout, |timeout| job.try_begin_for(timeout), give_up)
    }

    /// If a signal has come meanwhile, what was taken goes to `give_up`, with the signal.
    fn wait<T>(
        &self,
        timeout: Duration,
        ask: impl Fn(Duration) -> Result<T, Error>,
        give_up: impl FnOnce(T, i32),
    ) -> Result<T, Failure> {
        let is_watched = io::stderr().is_terminal() && !is_tracing() && !timeout.is_zero();
        let narrator = is_watched.then(|| narrate(self.client, &self.wanted.names));
        let taken = match timeout.is_zero() {
            true => ride_out(self.client, self.signals, self.wanted.wait, || ask(timeout)),
            false if self.wanted.standby => stand_by(self.signals, timeout, ask),
            false => ask(timeout),
        };
        drop(narrator);

        if let Err(failure) = self.signals.check() {
            let _ = taken.map(|taken| give_up(taken, failure.signal.unwrap_or_default()));
            return Err(failure);
        }
        taken.map_err(|error| match self.wanted.conflict_exit_code {
            _ if !error.is_busy() => error.into(),
            0 => Failure::new(0, ""),
            code if error.holder().is_some_and(Holder::is_foreign) => {
                Failure::new(code, error.to_string())
            }
            code => {
                Failure::new(code, format!("{error}. Without -n or -w, qlock waits for its turn."))
            }
        })
    }

    fn refuse_nesting(&self) -> Result<(), Failure> {
        nested_in(self.client, &self.wanted.names)?
            .map_or(Ok(()), |name| Err(waits_for_itself(name)))
    }
}

/// Says whom we wait for, and again when that changes, until the result is dropped.
fn narrate(client: &Client, names: &[OsString]) -> Sender<()> {
    let (client, names, (waiting, over)) = (client.clone(), names.to_vec(), bounded::<()>(0));
    let is_waiting_after = move |millis| {
        over.recv_timeout(Duration::from_millis(millis)).is_err_and(|error| error.is_timeout())
    };
    let _ = thread::Builder::new().spawn(move || {
        let mut last = None;
        while is_waiting_after(if last.is_none() { 200 } else { 2000 }) {
            let mut statuses = names.iter().map(|name| client.status(name.as_encoded_bytes()));
            let (subject, line) = match statuses
                .find(|status| !status.as_ref().is_ok_and(|status| !status.is_held()))
            {
                Some(Ok(status)) => {
                    let (holder, name) = (&status.holders()[0], shown(status.name()));
                    let others = match status.holders().len() - 1 {
                        0 => String::new(),
                        count => format!(", and by {count} more"),
                    };
                    (
                        format!("{name}{:?}", holder.id()),
                        format!("waiting for \"{name}\": held by {}{others}", described(holder)),
                    )
                }
                Some(Err(error)) => ("the nodes".into(), format!("waiting: {error}")),
                None => (last.clone().unwrap_or_default(), String::new()),
            };
            if last.as_ref() != Some(&subject) && !line.is_empty() && is_waiting_after(0) {
                note(line);
            }
            last = Some(subject);
        }
    });
    waiting
}
