//! Telling a lock that is taken from a vote that contenders have split between them.
//!
//! If each contender took the others' grants for a holder, nobody would win a free lock. So a call
//! that is unsure stands in line, where the order settles the split, until it wins or is sure.

use std::time::Duration;

use super::miss::{Busy, Obstacle};
use crate::moment::Moment;

/// A contender gives its grants back within this and a few round trips. A holder keeps them.
const SETTLING: Duration = Duration::from_millis(200);
const SETTLING_ROUNDS: u32 = 8;
/// After this long a lock counts as busy, whatever its votes look like.
const LONGEST_SPLIT: Duration = Duration::from_secs(10);

/// The refusals of a call that is unsure.
pub(super) struct Split {
    began: Moment,
    /// How long a refusal must stand.
    span: Duration,
    /// Who was last in the way, and since when.
    obstacle: (Option<Obstacle>, Moment),
}

impl Split {
    /// `None` if a call's first refusal, which took `round_trip`, leaves no doubt.
    pub(super) fn after(busy: &Busy, round_trip: Duration, now: Moment) -> Option<Split> {
        let span = SETTLING + round_trip * SETTLING_ROUNDS;
        let split = Split { began: now, span, obstacle: (busy.obstacle.clone(), now) };
        (!busy.is_held && !busy.is_behind).then_some(split)
    }

    /// Whether this further refusal ends the doubt.
    ///
    /// A waiter ahead is not enough now. It may be a contender that saw our grants, and is leaving.
    pub(super) fn is_settled_by(&mut self, busy: &Busy, now: Moment) -> bool {
        if self.obstacle.0 != busy.obstacle {
            self.obstacle = (busy.obstacle.clone(), now);
        }
        let since = if busy.is_behind { self.began } else { self.obstacle.1 };
        busy.is_held || (busy.is_decided && now >= since + self.span) || now >= self.end()
    }

    pub(super) fn end(&self) -> Moment {
        self.began + LONGEST_SPLIT
    }
}
