//! Decides when a lane lets other threads use its core. It yields at two points:
//!
//! - Before it sleeps, if its next request is likely to come at once. That saves a wake-up.
//! - Before it sends a batch, if several callers are at work. Those that are ready to run can then
//!   add their requests, and one large batch costs less than several small ones.
//!
//! On a busy machine a yield costs a whole time slice, while a sleeper that is woken runs at once.
//! So a lane that keeps losing its core to other work stops yielding for a while.

use std::thread;
use std::time::Duration;

use crate::clock;
use crate::moment::Moment;

/// A lane stays awake for at most this long.
const SPIN: Duration = Duration::from_micros(150);
/// It stays awake only if its last wait was shorter than this.
const BRIEF_WAIT: Duration = Duration::from_micros(300);
/// After a lane has seen several callers at work, it expects them for this many more batches.
const CROWD_MEMORY: u8 = 8;
/// A yield that lasts this long has lost the core to other work.
const LONG_YIELD: Duration = Duration::from_millis(2);
/// A long yield adds this to the lane's score, and each wait takes one off.
const PENALTY: u8 = 4;
/// At this score the lane rests. It allows for a few long yields, which the program's own threads
/// cause now and then.
const MOST_SCORE: u8 = 4 * PENALTY;
/// A lane that rests does not yield for this long.
const REST: Duration = Duration::from_millis(250);

/// What one lane has seen of its callers, and of its own yields.
pub(super) struct Yielding {
    last_wait: Duration,
    batches_since_crowd: u8,
    score: u8,
    rests_until: Moment,
}

impl Yielding {
    pub(super) fn new() -> Yielding {
        Yielding {
            last_wait: Duration::MAX,
            batches_since_crowd: CROWD_MEMORY,
            score: 0,
            rests_until: Moment::ORIGIN,
        }
    }

    /// Waits for a lane's next message with `receive`, and yields before or after that if it is
    /// likely to pay.
    pub(super) fn around<T>(
        &mut self,
        last_batch: usize,
        has_message: impl Fn() -> bool,
        receive: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let began = clock::now();
        if began >= self.rests_until {
            self.score = self.score.saturating_sub(1);
        }
        if self.last_wait < BRIEF_WAIT {
            while !has_message() && !clock::has_passed(began + SPIN) && self.give_way() {}
        }
        let message = receive();
        self.last_wait = clock::now().since(began);

        // One caller can have only a release and its next acquire waiting, so more means a crowd.
        self.batches_since_crowd =
            if last_batch > 2 { 0 } else { self.batches_since_crowd.saturating_add(1) };
        if message.is_some() && self.batches_since_crowd < CROWD_MEMORY {
            self.give_way();
        }
        message
    }

    /// Lets the threads that are ready run first. Returns whether that is worth doing again.
    fn give_way(&mut self) -> bool {
        let began = clock::now();
        if began < self.rests_until {
            return false;
        }
        thread::yield_now();
        let now = clock::now();
        let was_long = now.since(began) > LONG_YIELD;
        if was_long {
            self.note_long_yield(now);
        }
        !was_long
    }

    fn note_long_yield(&mut self, now: Moment) {
        self.score = (self.score + PENALTY).min(MOST_SCORE + PENALTY);
        if self.score >= MOST_SCORE {
            self.rests_until = now + REST;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether a lane has rested in 100 waits, of which one in `period` had a long yield.
    fn rests(period: usize) -> bool {
        let mut lane = Yielding::new();
        for turn in 0..100 {
            if turn % period == 0 {
                lane.note_long_yield(clock::now());
            }
            lane.around(1, || true, || Some(()));
        }
        lane.rests_until != Moment::ORIGIN
    }

    #[test]
    fn only_a_lane_that_keeps_losing_its_core_rests() {
        assert!(!rests(5));
        assert!(rests(2));
    }

    #[test]
    fn one_long_yield_after_a_rest_starts_another() {
        let mut lane = Yielding::new();
        for _ in 0..MOST_SCORE / PENALTY {
            lane.note_long_yield(Moment::ORIGIN);
        }
        lane.rests_until = Moment::ORIGIN;
        lane.around(1, || true, || Some(()));
        let now = clock::now();
        lane.note_long_yield(now);
        assert_eq!(lane.rests_until, now + REST);
    }
}
