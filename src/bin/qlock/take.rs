//! Taking the lock for `run`, `flock` and `acquire`. The doc comments of the options are the help text.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;
use std::{env, thread};

use clap::Args;
use crossbeam_channel::{Sender, bounded};
use quorumlock::{Client, Error, LockGuard};

use crate::exit::{BUSY, Failure};
use crate::inspect::text::described;
use crate::output::{is_tracing, note, shown};
use crate::signals::Signals;
use crate::usage::duration;

/// Tells a job's descendants which locks are held around them, as words `NAME-HASH:HOLDER-ID`.
pub const HELD_VARIABLE: &str = "QLOCK_HELD";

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

/// Waits for the lock as the options say.
pub fn take(
    client: &Client,
    wanted: &Wanted,
    purpose: Purpose<'_>,
    signals: &Signals,
) -> Result<LockGuard, Failure> {
    if wanted.names.len() > 1 && (wanted.shared || wanted.permits.is_some()) {
        return Err(Failure::usage("--shared and --permits take one name"));
    }
    match nested_in(client, &wanted.names)? {
        Some(name) => Err(waits_for_itself(name)),
        None => take_within(client, wanted, purpose, wanted.timeout(), signals),
    }
}

/// The same with another `timeout`, and also inside a job that holds the name.
pub fn take_within(
    client: &Client,
    wanted: &Wanted,
    purpose: Purpose<'_>,
    timeout: Duration,
    signals: &Signals,
) -> Result<LockGuard, Failure> {
    let narrator =
        (io::stderr().is_terminal() && !is_tracing() && !timeout.is_zero()).then(|| narrate(client, &wanted.names));
    let taken = ask(client, wanted, purpose, timeout, signals);
    drop(narrator);

    if let Err(failure) = signals.check() {
        let _ = taken.map(LockGuard::release_now);
        return Err(failure);
    }
    taken.map_err(|error| match wanted.conflict_exit_code {
        _ if !error.is_busy() => error.into(),
        0 => Failure::new(0, ""),
        code => Failure::new(code, error.to_string()),
    })
}

fn ask(
    client: &Client,
    wanted: &Wanted,
    purpose: Purpose<'_>,
    timeout: Duration,
    signals: &Signals,
) -> Result<LockGuard, Error> {
    let (renews, program) = match purpose {
        Purpose::Job(program) => (true, Path::new(program).file_name().unwrap_or(program)),
        Purpose::Steps => (false, "qlock acquire".as_ref()),
    };
    macro_rules! configured {
        ($lock:expr) => {{
            let lock = $lock.lease(wanted.lease).auto_renew(renews).release_when_lost(!renews);
            let lock =
                lock.label(wanted.label.clone().unwrap_or_default()).cancel_on(&signals.ended);
            let lock = lock.program(program.to_string_lossy());
            wanted.min_hold.into_iter().fold(lock, |lock, span| lock.min_hold(span))
        }};
    }
    let names: Vec<_> = wanted.names.iter().map(|name| name.as_encoded_bytes()).collect();
    match wanted.permits {
        Some(permits) => configured!(client.semaphore(names[0], permits)).try_lock_for(timeout),
        None if wanted.shared => configured!(client.rwlock(names[0])).try_read_for(timeout),
        None => configured!(client.mutex_all(names)).try_lock_for(timeout),
    }
}

/// A name may be too long for the environment, or not text.
fn mark(name: &OsString) -> String {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    format!("{:x}:", hasher.finish())
}

/// The value of [`HELD_VARIABLE`] for a job that runs under `guard`.
pub fn held_around(names: &[OsString], guard: &LockGuard) -> String {
    let ours = names.iter().map(|name| mark(name) + &guard.id());
    env::var(HELD_VARIABLE).into_iter().chain(ours).collect::<Vec<_>>().join(" ")
}

/// The first of `names` that a job around us holds.
///
/// The servers have the last word: the variable may have outlived its job, or be about other nodes.
pub fn nested_in<'a>(
    client: &Client,
    names: &'a [OsString],
) -> Result<Option<&'a OsString>, Failure> {
    let held = env::var(HELD_VARIABLE).unwrap_or_default();
    for name in names.iter().filter(|name| held.contains(&mark(name))) {
        let status = client.status(name.as_encoded_bytes())?;
        if status.holders().iter().filter_map(|holder| holder.id()).any(|id| held.contains(&id)) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

pub fn waits_for_itself(name: &OsString) -> Failure {
    Failure::usage(format!(
        "lock \"{}\" is already held by the job that this command is nested in, so it would wait for itself",
        shown(name.as_encoded_bytes())
    ))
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
