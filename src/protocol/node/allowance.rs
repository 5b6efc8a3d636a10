//! How long releases may wait for a lane that has yet to write them.
//!
//! A lane writes nothing while it waits for a reply. For a node that is well that takes a moment, but
//! nobody can tell at once whether a node is well. So each node has an allowance, which long waits
//! use up and time restores. A node that is frozen or slow soon has none left.

use std::sync::Mutex;
use std::time::Duration;

use crate::moment::Moment;
use crate::sync::lock;

/// The whole allowance, which covers a thread that a busy machine keeps from its processor.
const WHOLE: Duration = Duration::from_millis(50);
/// A thread sleeps a little longer than it asks to. That time counts too, so the allowance can be
/// overdrawn up to this much.
const MOST_USED: Duration = Duration::from_millis(60);
/// The allowance grows back by the time that passes, divided by this.
const PARTS: u32 = 100;

/// How much of the allowance was used up, and when that was so.
pub(crate) struct Allowance(Mutex<(Duration, Moment)>);

impl Default for Allowance {
    fn default() -> Allowance {
        Allowance(Mutex::new((Duration::ZERO, Moment::ORIGIN)))
    }
}

impl Allowance {
    pub(crate) fn left(&self, now: Moment) -> Duration {
        WHOLE.saturating_sub(used_up(*lock(&self.0), now))
    }

    pub(crate) fn spend(&self, span: Duration, now: Moment) {
        let mut state = lock(&self.0);
        *state = (MOST_USED.min(used_up(*state, now) + span), now);
    }
}

fn used_up((used, at): (Duration, Moment), now: Moment) -> Duration {
    used.saturating_sub(now.since(at) / PARTS)
}
