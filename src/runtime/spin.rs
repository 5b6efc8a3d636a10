//! Staying awake through a wait that is likely to cost less than going to sleep and being woken.
//!
//! On a busy machine a yield costs a whole time slice, while a sleeper that is woken runs at once.
//! So every yield on a lock's path goes through here, and a thread that keeps losing its core stops.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, never, select_biased};

use crate::clock;
use crate::moment::Moment;

/// The longest that a thread spins for one wait.
const SPIN: Duration = Duration::from_micros(150);
/// A thread spins only if its last wait was shorter than this.
const BRIEF: Duration = Duration::from_micros(300);
/// After a wait that was shorter than this, it still lets other threads go first twice. A longer
/// one shows distant nodes or an idle caller.
const SHORT: Duration = Duration::from_millis(3);
/// A yield that lasts this long gave the core to other work.
const DISPLACED: Duration = Duration::from_millis(2);
/// For how long a thread that keeps being displaced does not yield.
const REST: Duration = Duration::from_millis(250);
/// What being displaced adds to a thread's score. Each wait takes one off.
const PENALTY: u8 = 4;
/// The score at which a thread rests. Its own program's threads displace it too, but seldom.
const PATIENCE: u8 = 4 * PENALTY;

/// What a thread has learned from its waits.
#[derive(Clone, Copy)]
struct Habit {
    last_wait: Duration,
    score: u8,
    rest_until: Moment,
}

thread_local! {
    static HABIT: Cell<Habit> = const { Cell::new(Habit::NEW) };
}

impl Habit {
    const NEW: Habit = Habit { last_wait: Duration::MAX, score: 0, rest_until: Moment::ORIGIN };

    fn is_resting(self, now: Moment) -> bool {
        now < self.rest_until
    }

    fn displaced(self, now: Moment) -> Habit {
        let score = (self.score + PENALTY).min(PATIENCE + PENALTY);
        let rest_until = if score >= PATIENCE { now + REST } else { self.rest_until };
        Habit { score, rest_until, ..self }
    }

    fn waited(self, began: Moment, now: Moment) -> Habit {
        let score = self.score.saturating_sub((!self.is_resting(now)).into());
        Habit { last_wait: now.since(began), score, ..self }
    }
}

/// Lets the threads that are ready run first. Returns whether that is worth doing again.
pub(super) fn give_way() -> bool {
    let began = clock::now();
    if HABIT.get().is_resting(began) {
        return false;
    }
    thread::yield_now();
    let now = clock::now();
    let is_displaced = now.since(began) > DISPLACED;
    if is_displaced {
        HABIT.set(HABIT.get().displaced(now));
    }
    !is_displaced
}

/// Runs `block`, which waits for something. If that is expected soon, it first yields until `is_ready`.
pub(super) fn before<T>(is_ready: impl Fn() -> bool, block: impl FnOnce() -> T) -> T {
    let (last_wait, began) = (HABIT.get().last_wait, clock::now());
    if last_wait < SHORT {
        let until = if last_wait < BRIEF { began + SPIN } else { began };
        let mut extra = 0..2;
        while !is_ready() && (!clock::has_passed(until) || extra.next().is_some()) && give_way() {}
    }
    let result = block();
    HABIT.set(HABIT.get().waited(began, clock::now()));
    result
}

/// The next message, if one comes before `deadline`. A plain `recv` would yield several times first.
pub(super) fn receive<T>(inbox: &Receiver<T>, deadline: Moment) -> Option<T> {
    // The macro turns a single arm back into `recv`.
    let nothing = never::<()>();
    select_biased! {
        recv(inbox) -> message => message.ok(),
        recv(nothing) -> _ => None,
        default(if deadline == Moment::NEVER { Duration::MAX } else { clock::until(deadline) }) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The habit after 100 waits, of which one in `period` was displaced.
    fn after_waits(period: usize, now: Moment) -> Habit {
        (0..100).fold(Habit::NEW, |habit, turn| {
            if turn % period == 0 { habit.displaced(now) } else { habit }.waited(now, now)
        })
    }

    #[test]
    fn only_a_thread_that_keeps_losing_its_core_rests_and_then_once_more_is_enough() {
        let now = clock::now();
        assert!(!after_waits(5, now).is_resting(now));
        let habit = after_waits(2, now);
        assert!(habit.is_resting(now));

        let later = now + REST;
        assert!(!habit.is_resting(later));
        assert!(habit.waited(later, later).displaced(later).is_resting(later));
    }
}
