//! Staying awake through a wait that is likely to cost less than going to sleep and being woken.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use crate::clock::Moment;

/// The longest that a thread stays awake for one wait.
const SPIN: Duration = Duration::from_micros(150);
/// A wait that took longer than this shows distant nodes or an idle caller, so the next one sleeps.
const BRIEF: Duration = Duration::from_micros(300);
/// A yield that lasts this long gave the core to other work, which a sleeper would have interrupted.
const DISPLACED: Duration = Duration::from_millis(1);
/// For how long a thread that was displaced goes straight to sleep.
const REST: Duration = Duration::from_millis(250);

/// What a thread has learned from its waits.
#[derive(Clone, Copy)]
struct Habit {
    was_brief: bool,
    rest_until: Moment,
}

thread_local! {
    static HABIT: Cell<Habit> =
        const { Cell::new(Habit { was_brief: false, rest_until: Moment::ORIGIN }) };
}

/// Runs `block`, which waits for something. If that is expected soon, it first yields until `is_ready`.
pub(crate) fn before<T>(is_ready: impl Fn() -> bool, block: impl FnOnce() -> T) -> T {
    let (mut habit, began) = (HABIT.get(), Moment::now());
    if habit.was_brief && began >= habit.rest_until {
        let mut now = began;
        while now < began + SPIN && !is_ready() {
            thread::yield_now();
            now = Moment::now();
        }
        if now.since(began) > DISPLACED {
            habit.rest_until = now + REST;
        }
    }
    let result = block();
    HABIT.set(Habit { was_brief: Moment::now() < began + BRIEF, ..habit });
    result
}
