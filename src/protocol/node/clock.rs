//! What a node's clock says, reckoned from its last reading and our own monotonic clock.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use crate::format::greeting::Reading;
use crate::format::invalid::MOST_NODES;
use crate::moment::Moment;
use crate::protocol::validity::Drift;

/// A batch reads the clock again when the reading is this old.
const REFRESH: Duration = Duration::from_secs(1);
/// Until a reading is this old, drift has not moved the clock enough to matter to a token.
const KNOWN_FOR: Duration = Duration::from_secs(10);
const UNREAD: i64 = i64::MIN;

/// Our estimate of one node's clock. Only the node's lane writes it.
pub(crate) struct NodeClock {
    drift: Drift,
    /// The node's clock is at least this many ns ahead of our monotonic clock.
    offset: AtomicI64,
    /// When the last reading was asked for.
    read_at: AtomicI64,
}

impl NodeClock {
    pub(crate) fn new(drift: Drift) -> NodeClock {
        NodeClock { drift, offset: AtomicI64::new(UNREAD), read_at: AtomicI64::new(UNREAD) }
    }

    /// Takes in a reading. The node read its clock at some time between the request and the reply,
    /// so a slow reply says little. The earlier offset is therefore kept if it fits the new
    /// reading.
    pub(crate) fn set(&self, reading: Reading) {
        let offset =
            |at: Moment| (Moment::ORIGIN + reading.time).as_nanos().saturating_sub(at.as_nanos());
        let known = self.offset.load(Relaxed);
        let is_possible = (offset(reading.heard)..=offset(reading.asked)).contains(&known);
        self.offset.store(if is_possible { known } else { offset(reading.heard) }, Relaxed);
        self.read_at.store(reading.asked.as_nanos(), Relaxed);
    }

    fn age(&self, at: Moment) -> Duration {
        at.since(Moment::from_nanos(self.read_at.load(Relaxed)))
    }

    pub(crate) fn is_due(&self, now: Moment) -> bool {
        self.age(now) >= REFRESH
    }

    pub(crate) fn is_known(&self, now: Moment) -> bool {
        self.age(now) < KNOWN_FOR
    }

    /// Returns what the clock says at `at`, less what it may have drifted in a span of `doubted`.
    /// The result is zero if the clock was never read.
    fn reckon(&self, at: Moment, doubted: Duration) -> Duration {
        let time = Moment::from_nanos(at.as_nanos().saturating_add(self.offset.load(Relaxed)));
        time.since(Moment::ORIGIN).saturating_sub(self.drift.over(doubted))
    }

    /// Returns a time that the clock will have reached at `at`, however it drifts.
    pub(crate) fn at_least(&self, at: Moment) -> Duration {
        self.reckon(at, self.age(at))
    }
}

/// Returns the time that `majority` of the clocks have reached. A minority that is ahead does not
/// move it.
pub(crate) fn median<'a>(
    clocks: impl Iterator<Item = &'a NodeClock>,
    majority: usize,
    now: Moment,
) -> Duration {
    let mut times = [Duration::ZERO; MOST_NODES];
    for (time, clock) in times.iter_mut().zip(clocks) {
        *time = clock.reckon(now, clock.age(now).saturating_sub(KNOWN_FOR));
    }
    *times.select_nth_unstable(MOST_NODES - majority).1
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn at(seconds: u32) -> Moment {
        Moment::ORIGIN + SECOND * seconds
    }

    fn clock(time: u32) -> NodeClock {
        let clock = NodeClock::new(Drift::new(0.01).unwrap());
        if time > 0 {
            clock.set(Reading { asked: at(5), time: SECOND * time, heard: at(5) });
        }
        clock
    }

    #[test]
    fn the_median_follows_no_minority_and_no_clock_that_is_unread() {
        let median = |times: [u32; 3]| median(times.map(clock).iter(), 2, at(6)).as_secs();
        assert_eq!([[100, 9000, 200], [100, 9000, 0], [0, 9000, 0]].map(median), [201, 101, 0]);
    }

    #[test]
    fn a_slow_reading_changes_only_what_it_contradicts() {
        let clock = clock(100);
        clock.set(Reading { asked: at(10), time: SECOND * 106, heard: at(19) });
        assert_eq!(clock.at_least(at(110)), SECOND * 204);
        clock.set(Reading { asked: at(20), time: SECOND * 50, heard: at(22) });
        assert_eq!(clock.at_least(at(20)), SECOND * 48);
    }
}
