//! A clock that is set wrong, and runs fast or slow.

use std::time::Duration;

use crate::dice;
use crate::executor::{NEVER, now};

/// The true time since 1970 when a run begins.
pub const EPOCH: Duration = Duration::from_secs(1_800_000_000);
pub const DAY: Duration = Duration::from_secs(86_400);
/// Two clocks that stray this far in opposite directions stay within the default drift factor.
const MOST_PPM: i64 = 4900;
const MILLION: u128 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// What it says when the run begins.
    pub origin: Duration,
    ticks_per_million: u128,
}

impl Clock {
    pub fn new(origin: Duration, drifts: bool) -> Clock {
        let ppm = if drifts { dice::one_of(&[-MOST_PPM, -40, 0, 25, MOST_PPM]) } else { 0 };
        Clock { origin, ticks_per_million: (1_000_000 + ppm) as u128 }
    }

    pub fn read(self) -> Duration {
        let (seconds, nanos, rate) =
            (now().as_secs(), u64::from(now().subsec_nanos()), self.ticks_per_million as u64);
        self.origin + Duration::from_nanos(seconds * rate * 1000 + nanos * rate / MILLION as u64)
    }

    /// The true time at which it will have reached `time`.
    pub fn when(self, time: Duration) -> Duration {
        match time.saturating_sub(self.origin) {
            span if span > DAY * 365 => NEVER,
            span => Duration::from_nanos(
                (span.as_nanos() * MILLION).div_ceil(self.ticks_per_million) as u64,
            ),
        }
    }
}
