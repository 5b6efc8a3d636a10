//! How a lock is to be held.

use std::time::Duration;

use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::validity::{Drift, check_span};

/// The user's choices of how to hold one lock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) lease: Duration,
    pub(crate) auto_renew: bool,
    pub(crate) min_hold: Option<Duration>,
    /// Whether `min_hold` applies only after work that is said to have succeeded.
    pub(crate) needs_success: bool,
    pub(crate) max_hold: Option<Duration>,
    /// Whether the keys that are left are deleted as soon as the lock is found to be lost.
    pub(crate) release_when_lost: bool,
}

impl Terms {
    pub(crate) const DEFAULT: Terms = Terms {
        lease: Duration::from_secs(30),
        auto_renew: true,
        min_hold: None,
        needs_success: false,
        max_hold: None,
        release_when_lost: true,
    };

    /// Rounds the lease to whole milliseconds, and fails if the terms are out of limits.
    pub(crate) fn checked(self, drift: Drift) -> Result<Terms, Error> {
        let lease = drift.check(self.lease)?;
        check_span("min_hold", self.min_hold.unwrap_or_default())?;
        Ok(Terms { lease, ..self })
    }

    /// Says when to renew a lease that began at `start`. That is after a third of it, or sooner if
    /// drift takes much of it, which leaves time for several tries.
    pub(super) fn renewal_due(&self, start: Moment, valid_until: Moment) -> Moment {
        match self.auto_renew {
            true => start + (self.lease / 3).min(valid_until.since(start) / 2),
            false => Moment::NEVER,
        }
    }
}
