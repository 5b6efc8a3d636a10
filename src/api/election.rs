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
use crate::protocol::election::{Leader, LeaderTracker};
use crate::protocol::error::Error;
use crate::runtime::blocking::block_on;
use crate::text::shortened;

/// A way for many processes to choose one leader. [`Client::election`](crate::Client::election)
/// makes one.
///
/// The leader is whoever holds the [`Mutex`](crate::Mutex) of the same name. It proclaims a value
/// that anyone can read, such as its address.
///
/// An election and its clones never go back to an earlier leader: they report none whose fencing
/// token is lower than that of one they have reported.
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
    pub(crate) watcher: Arc<LeaderTracker>,
}

/// The guard that the leader of an [`Election`] holds. It dereferences to a [`LockGuard`], and can
/// be lost like one. Dropping it resigns.
#[derive(Debug)]
#[must_use = "dropping it resigns"]
pub struct Leadership {
    guard: LockGuard,
    program: String,
}

/// An iterator that gives an election's leader, and then each change of the leader or its value.
/// [`Election::observe`] makes one.
#[derive(Debug)]
#[must_use = "nothing is observed until it is iterated"]
pub struct Leaders {
    election: Election,
    /// This is `None` until the first answer has been given. `Some(None)` means that the last
    /// answer was that nobody leads.
    last: Option<Option<Leader>>,
    has_ended: bool,
}

impl Election {
    guard_setters!(lock.settings);

    /// Waits in the queue to become the leader, and then proclaims `value`, which may have up to
    /// 1,024 bytes.
    ///
    /// # Errors
    /// It fails as [`Mutex::lock`](crate::Mutex::lock) does, or with one of these:
    /// - [`Lost`](crate::ErrorKind::Lost) if the lead was lost before the value was proclaimed.
    /// - [`Config`](crate::ErrorKind::Config) if the value is too long.
    pub fn campaign(&self, value: &str) -> Result<Leadership, Error> {
        self.try_campaign_for(value, Duration::MAX)
    }

    /// Becomes the leader and proclaims `value`, if nobody leads or waits. It takes as long as
    /// [`Mutex::try_lock`](crate::Mutex::try_lock) does.
    ///
    /// # Errors
    /// It fails as [`campaign`](Election::campaign) does, after one attempt.
    pub fn try_campaign(&self, value: &str) -> Result<Leadership, Error> {
        self.try_campaign_for(value, Duration::ZERO)
    }

    /// Does what [`campaign`](Election::campaign) does, but gives up after `timeout`, as
    /// [`Mutex::try_lock_for`](crate::Mutex::try_lock_for) does.
    ///
    /// # Errors
    /// It fails as [`campaign`](Election::campaign) does. When the time is up, it returns the last
    /// attempt's error.
    pub fn try_campaign_for(&self, value: &str, timeout: Duration) -> Result<Leadership, Error> {
        check_length("the value", value.as_bytes(), LONGEST_TEXT)?;
        // The program's name is held back until `proclaim`. Otherwise taking the lock would write a
        // note with no value, and others would briefly see an empty value that was never
        // proclaimed.
        let mut lock = self.lock.clone();
        let program = lock.settings.program.take().unwrap_or_else(this_program);
        check_length("the program's name", program.as_bytes(), LONGEST_PROGRAM)?;
        let leadership = Leadership { guard: lock.take(timeout)?, program };
        // Only a lost lock ends the campaign. If too few nodes answer, we still lead, and the next
        // renewal delivers the value.
        match leadership.proclaim(value) {
            Err(error) if error.is_lost() => Err(error),
            _ => Ok(leadership),
        }
    }

    /// Does what [`try_campaign_for`](Election::try_campaign_for) does, with a deadline in place of
    /// the timeout.
    ///
    /// # Errors
    /// It fails as [`try_campaign_for`](Election::try_campaign_for) does.
    pub fn try_campaign_until(&self, value: &str, deadline: Instant) -> Result<Leadership, Error> {
        self.try_campaign_for(value, deadline.saturating_duration_since(Instant::now()))
    }

    /// Returns the current leader, if there is one. A leader that has died is still reported until
    /// its lease is over.
    ///
    /// # Errors
    /// It fails as [`Client::status`](crate::Client::status) does.
    pub fn leader(&self) -> Result<Option<Leader>, Error> {
        block_on(
            self.watcher.leader(self.lock.settings.handle.quorum(), &self.lock.target()?.names[0]),
        )
    }

    /// Returns an iterator that first gives the current leader, or `None`, and then waits for each
    /// change. It asks the nodes five times a second, so it may miss a state that is briefer than
    /// that. It does not join the queue.
    ///
    /// An outage gives an error once it has lasted for the client's outage timeout, and the
    /// iterator goes on afterwards. An error that waiting cannot cure, such as a cancellation, is
    /// the last item.
    pub fn observe(&self) -> Leaders {
        Leaders { election: self.clone(), last: None, has_ended: false }
    }
}

/// Returns this program's name. Its arguments are left out, because they may hold secrets.
fn this_program() -> String {
    let path = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
    shortened(&name, LONGEST_PROGRAM).to_owned()
}

impl Leadership {
    /// Changes the leader's value. The lead and its fencing token stay the same. When this returns
    /// `Ok`, a majority of the nodes has the new value.
    ///
    /// # Errors
    /// It fails as [`LockGuard::verify`] does. After `Unavailable`, the next renewal delivers the
    /// value. The error is [`Config`](crate::ErrorKind::Config) if the value has over 1,024 bytes.
    pub fn proclaim(&self, value: &str) -> Result<(), Error> {
        check_length("the value", value.as_bytes(), LONGEST_TEXT)?;
        self.guard.lease().set_note(&self.program, value);
        self.guard.verify()
    }

    /// Gives up the lead, so that the next waiter becomes the leader.
    ///
    /// # Errors
    /// It fails as [`LockGuard::release`] does.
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
