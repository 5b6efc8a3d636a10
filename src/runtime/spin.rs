//! Keeps a thread awake through a wait that is likely to cost less than sleeping and being woken.
//!
//! On a busy machine a yield costs a whole time slice, while a sleeper that is woken runs at once.
//! So every yield on a lock's path goes through here, and a thread that keeps losing its core stops
//! yielding for a while.
//!
//! | state | when a thread is in it | what it does before it sleeps |
//! |---|---|---|
//! | spinning | Its last wait was shorter than `BRIEF`. | It yields for up to `SPIN`, and then twice more. |
//! | yielding | Its last wait was shorter than `SHORT`. | It yields twice. |
//! | sleeping | Its last wait was longer. | It does nothing. |
//! | resting | Its score reached `PATIENCE` less than `REST` ago. | It does nothing. |

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, never, select_biased};

use crate::clock;
use crate::moment::Moment;

/// A thread spins for at most this long in one wait.
const SPIN: Duration = Duration::from_micros(150);
/// A thread spins only if its last wait was shorter than this.
const BRIEF: Duration = Duration::from_micros(300);
/// A thread yields only if its last wait was shorter than this. A longer wait shows distant nodes
/// or an idle caller, so the next will be long too.
const SHORT: Duration = Duration::from_millis(3);
/// A yield that lasts this long has lost the core to other work, which is called being displaced.
const DISPLACED: Duration = Duration::from_millis(2);
/// A thread that keeps being displaced does not yield for this long.
const REST: Duration = Duration::from_millis(250);
/// Being displaced adds this to a thread's score, and each wait takes one off.
const PENALTY: u8 = 4;
/// A thread rests at this score. It allows for a few penalties, because the program's own threads
/// displace it now and then.
const PATIENCE: u8 = 4 * PENALTY;

/// Remembers how a thread's recent waits went, in order to predict the next one.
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

/// Returns the next message, if one comes before `deadline`. It avoids a plain `recv`, which would
/// yield several times even on a busy machine.
pub(super) fn receive<T>(inbox: &Receiver<T>, deadline: Moment) -> Option<T> {
    // The macro turns a single arm into a plain `recv`, so it is given a second that never fires.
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

    /// Returns the habit after 100 waits, of which one in `period` was displaced.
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
