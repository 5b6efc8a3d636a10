//! When a job gets TERM and KILL, so that it is dead before its lock stops being valid.
//!
//! ```text
//! last renewal                            TERM            KILL      end of validity
//!      |-----------------------------------|---- grace ----|-- margin --|
//! ```

use std::time::Duration;

use quorumlock::{Error, LockGuard};

use crate::cli::arguments::LimitOptions;
use crate::exit::Failure;
use crate::system::clock::now;

/// The pause after the first KILL, before the job is killed again if anything is left of it.
pub const FIRST_KILL_PAUSE: Duration = Duration::from_millis(1);

/// Returns the pause before the next KILL. The pauses grow up to a second, because a process of
/// another user cannot be killed at all, and we may wait for it for a long time.
pub fn next_kill_pause(pause: Duration) -> Duration {
    (pause * 5 / 4).min(Duration::from_secs(1))
}

/// Returns how long before its deadline the work of killing must start. That work has to find the
/// job's processes first, and the time that it took to send TERM is the best guess at how long that
/// takes.
pub fn kill_lead(term_took: Duration, grace: Duration) -> Duration {
    term_took.saturating_mul(2).min(grace / 2)
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub lease: Duration,
    pub grace: Duration,
    /// KILL is sent this long before the end of validity, so that it has taken effect by then.
    margin: Duration,
    pub max_hold: Duration,
    /// How often the guard and the job are checked when nothing else happens.
    pub poll_interval: Duration,
    /// Whether the job is over when its command ends by itself, as `--close` asks.
    pub ends_with_command: bool,
}

/// When to send TERM and KILL, unless a renewal comes first. Both are readings of [`now`].
#[derive(Clone, Copy)]
pub struct Deadlines {
    pub term: Duration,
    pub kill: Duration,
}

impl Timing {
    pub fn new(lease: Duration, limits: &LimitOptions) -> Result<Timing, Failure> {
        let grace = limits.grace.unwrap_or(lease / 6);
        // The first renewal starts after a third of the lease, and must finish before TERM is due.
        if grace > lease / 2 {
            let [grace, lease, needed] =
                [grace, lease, grace.saturating_mul(2)].map(humantime::format_duration);
            return Err(Failure::usage(format!(
                "a grace of {grace} does not fit in a lease of {lease}: it needs --lease {}",
                needed.to_string().replace(' ', "")
            )));
        }
        if limits.max_hold == Some(Duration::ZERO) {
            return Err(Failure::usage("--max-hold is 0, so the job could never run"));
        }
        Ok(Timing {
            lease,
            grace,
            margin: (lease / 20).min(Duration::from_secs(1)),
            max_hold: limits.max_hold.unwrap_or(Duration::MAX),
            poll_interval: (lease / 50).clamp(Duration::from_millis(1), Duration::from_millis(100)),
            ends_with_command: limits.close,
        })
    }

    pub fn deadlines(&self, guard: &LockGuard) -> Deadlines {
        // The clock is read first, so a pause between the two readings makes the deadlines early
        // and never late.
        let valid_until = now() + guard.remaining();
        let kill = valid_until.saturating_sub(self.margin);
        Deadlines { term: kill.saturating_sub(self.grace), kill }
    }

    /// Returns new deadlines if the lock has been renewed since the `known` ones were worked out. A
    /// small difference is ignored, because two readings of the clock never agree exactly.
    pub fn renewed_deadlines(&self, guard: &LockGuard, known: Deadlines) -> Option<Deadlines> {
        let latest = self.deadlines(guard);
        (latest.kill > known.kill + self.poll_interval).then_some(latest)
    }

    /// Extends a new lock if slow nodes have taken so much of its lease that TERM is due at once.
    pub fn extend_if_too_short(&self, guard: &LockGuard) -> Result<(), Error> {
        if self.deadlines(guard).term < now() + self.poll_interval {
            guard.extend(self.lease)?;
        }
        Ok(())
    }
}
