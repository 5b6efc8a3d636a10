//! Choosing one leader among many processes.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::guard::LockGuard;
use super::locks::lock::Lock;
use crate::format::invalid::check_length;
use crate::format::remarks::{LONGEST_PROGRAM, LONGEST_TEXT};
use crate::protocol::call::caller::Guard;
use crate::protocol::election::{Leader, Watcher};
use crate::protocol::error::Error;
use crate::runtime::park::block_on;
use crate::text::shortened;

/// An election, from [`Client::election`](crate::Client::election). Its leader holds the
/// [`Mutex`](crate::Mutex) of the same name, and proclaims a value that anyone can read.
///
/// An election and its clones never report a leader with a lower token than one they have reported.
///
/// ```
/// # let client = quorumlock::Client::in_memory();
/// let election = client.election("scheduler");
/// let leadership = election.campaign("10.0.0.7:8080")?;
/// assert_eq!(election.leader()?.unwrap().value(), "10.0.0.7:8080");
/// leadership.resign()?;
/// # Ok::<(), quorumlock::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "an Election does nothing until one of its methods is called"]
pub struct Election {
    pub(crate) lock: Lock,
    pub(crate) watcher: Arc<Watcher>,
}

/// Being the leader. It is used as a [`LockGuard`], so it can be lost, and dropping it resigns.
#[derive(Debug)]
#[must_use = "dropping it resigns"]
pub struct Leadership {
    guard: LockGuard,
    program: String,
}

/// Who leads, and then each change of that or of its value. See [`Election::observe`].
#[derive(Debug)]
#[must_use = "nothing is observed until it is iterated"]
pub struct Leaders {
    election: Election,
    last: Option<Option<Leader>>,
    has_ended: bool,
}

impl Election {
    guard_setters!(lock.settings);

    /// Waits in line to lead, and proclaims `value`, which has up to 1,024 bytes.
    ///
    /// # Errors
    /// As for [`Mutex::lock`](crate::Mutex::lock), and [`Lost`](crate::ErrorKind::Lost) if the lead
    /// was lost before it could be proclaimed.
    pub fn campaign(&self, value: &str) -> Result<Leadership, Error> {
        self.try_campaign_for(value, Duration::MAX)
    }

    /// As [`campaign`](Election::campaign), if nobody leads or waits.
    ///
    /// # Errors
    /// As for [`campaign`](Election::campaign), after one attempt.
    pub fn try_campaign(&self, value: &str) -> Result<Leadership, Error> {
        self.try_campaign_for(value, Duration::ZERO)
    }

    /// As [`campaign`](Election::campaign), but it waits at most `timeout`.
    ///
    /// # Errors
    /// As for [`campaign`](Election::campaign). When the time is up, the last attempt's error.
    pub fn try_campaign_for(&self, value: &str, timeout: Duration) -> Result<Leadership, Error> {
        check_length("the value", value.as_bytes(), LONGEST_TEXT)?;
        // A first note with no value would show, for a moment, what was never proclaimed.
        let mut lock = self.lock.clone();
        let program = lock.settings.program.take().unwrap_or_else(this_program);
        check_length("the program's name", program.as_bytes(), LONGEST_PROGRAM)?;
        let leadership = Leadership { guard: lock.take(timeout)?, program };
        match leadership.proclaim(value) {
            Err(error) if error.is_lost() => Err(error),
            _ => Ok(leadership),
        }
    }

    /// As [`campaign`](Election::campaign), but it waits only until `deadline`.
    ///
    /// # Errors
    /// As for [`try_campaign_for`](Election::try_campaign_for).
    pub fn try_campaign_until(&self, value: &str, deadline: Instant) -> Result<Leadership, Error> {
        self.try_campaign_for(value, deadline.saturating_duration_since(Instant::now()))
    }

    /// Who leads. A leader that has died is reported until its lease is over.
    ///
    /// # Errors
    /// As for [`Client::status`](crate::Client::status).
    pub fn leader(&self) -> Result<Option<Leader>, Error> {
        block_on(
            self.watcher.leader(self.lock.settings.handle.quorum(), &self.lock.target()?.names[0]),
        )
    }

    /// Gives who leads now, or `None`, and then waits for each change. It looks five times a second,
    /// so it may miss a briefer state, and it joins no line.
    ///
    /// An outage is an error once it has lasted the client's outage timeout, and the changes go on
    /// after it. An error that cannot pass, such as a cancellation, is the last item.
    pub fn observe(&self) -> Leaders {
        Leaders { election: self.clone(), last: None, has_ended: false }
    }
}

/// Its name, and never its arguments, which may hold secrets.
fn this_program() -> String {
    let path = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
    shortened(&name, LONGEST_PROGRAM).to_owned()
}

impl Leadership {
    /// Changes the value, and keeps the lead and the token. When this returns, a majority has it.
    ///
    /// # Errors
    /// As for [`LockGuard::verify`]. After `Unavailable`, the next renewal carries the value.
    /// [`Config`](crate::ErrorKind::Config) if it is over 1,024 bytes.
    pub fn proclaim(&self, value: &str) -> Result<(), Error> {
        check_length("the value", value.as_bytes(), LONGEST_TEXT)?;
        self.guard.lease().set_note(&self.program, value);
        self.guard.verify()
    }

    /// Lets the next in line lead.
    ///
    /// # Errors
    /// As for [`LockGuard::release`].
    pub fn resign(self) -> Result<(), Error> {
        self.guard.release()
    }
}

impl Deref for Leadership {
    type Target = LockGuard;

    fn deref(&self) -> &LockGuard {
        &self.guard
    }
}

impl Iterator for Leaders {
    type Item = Result<Option<Leader>, Error>;

    fn next(&mut self) -> Option<Result<Option<Leader>, Error>> {
        if self.has_ended {
            return None;
        }
        let Election { lock, watcher } = &self.election;
        let change = lock.settings.call(async |caller| {
            let name = &lock.target()?.names[0];
            watcher.change(caller.quorum, name, self.last.as_ref(), caller.cancellation).await
        });
        match &change {
            Ok(leader) => self.last = Some(leader.clone()),
            Err(error) => self.has_ended = !error.may_pass(),
        }
        Some(change)
    }
}
