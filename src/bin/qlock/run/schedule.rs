//! When a job must be stopped, on a clock that `qlock` and its watcher share.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::exit::Failure;

/// The time since the machine started, sleep included.
pub fn now() -> Duration {
    #[cfg(target_os = "linux")]
    const CLOCK: ClockId = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: ClockId = ClockId::Monotonic;
    Duration::try_from(clock_gettime(CLOCK)).unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub lease: Duration,
    pub grace: Duration,
    /// How long before the end of validity KILL is sent, so that it has taken effect by then.
    margin: Duration,
    pub max_hold: Duration,
    /// How often to look at the guard and the job.
    pub tick: Duration,
    /// Whether the job is over when its first process ends by itself.
    pub ends_with_first: bool,
}

/// When to send TERM and KILL, unless a renewal comes first.
#[derive(Clone, Copy)]
pub struct Deadlines {
    pub term: Duration,
    pub kill: Duration,
}

impl Timing {
    pub fn new(
        lease: Duration,
        grace: Option<Duration>,
        max_hold: Option<Duration>,
    ) -> Result<Timing, Failure> {
        let grace = grace.unwrap_or(lease / 6);
        // The first renewal starts after a third of the lease, and needs time to finish before TERM is due.
        if grace > lease / 2 {
            let [grace, lease, needed] =
                [grace, lease, grace.saturating_mul(2)].map(humantime::format_duration);
            return Err(Failure::usage(format!(
                "a grace of {grace} does not fit in a lease of {lease}: it needs --lease {}",
                needed.to_string().replace(' ', "")
            )));
        }
        if max_hold.is_some_and(|span| span.is_zero()) {
            return Err(Failure::usage("--max-hold is 0, so the job could never run"));
        }
        Ok(Timing {
            lease,
            grace,
            margin: (lease / 20).min(Duration::from_secs(1)),
            max_hold: max_hold.unwrap_or(Duration::MAX),
            tick: (lease / 50).clamp(Duration::from_millis(1), Duration::from_millis(100)),
            ends_with_first: false,
        })
    }

    pub fn ending_with_first(self, ends_with_first: bool) -> Timing {
        Timing { ends_with_first, ..self }
    }

    pub fn deadlines(&self, valid_until: Duration) -> Deadlines {
        let kill = valid_until.saturating_sub(self.margin);
        Deadlines { term: kill.saturating_sub(self.grace), kill }
    }
}
