//! Runs one of the protocol's futures on the calling thread, which sleeps while the future waits.

use std::cell::Cell;
use std::pin::pin;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::cancel::CancelToken;
use crate::clock;
use crate::moment::Moment;
use crate::protocol::time::Time;
use crate::sync::lock;

/// Many threads may share one cancel token, so signing up to be woken by it takes a contended lock.
/// A call signs up only after this long, and most calls are over by then.
const BRIEF: Duration = Duration::from_millis(20);

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const WOKEN: u8 = 2;

thread_local! {
    /// The future that this thread is polling notes here when it must be polled again.
    static ALARM: Cell<Moment> = const { Cell::new(Moment::NEVER) };
    /// The thread keeps its sleeper here between calls, so that a call need not allocate one.
    static SLEEPER: Cell<Option<Arc<Sleeper>>> = const { Cell::new(None) };
}

/// The system's clock, for futures that are run by [`block_on`].
pub(crate) struct SystemClock;

impl Time for SystemClock {
    fn now(&self) -> Moment {
        clock::now()
    }

    fn wake_at(&self, at: Moment) {
        // A future may wait for many things at once, so the earliest time wins.
        ALARM.set(at.min(ALARM.get()));
    }
}

/// Puts a thread to sleep until it is woken. We do not use `thread::park`, because that would
/// swallow an `unpark` that was meant for the user's own code.
///
/// | state | meaning | `wake` | `sleep` |
/// |---|---|---|---|
/// | `AWAKE` | The thread is polling its future. | It sets `WOKEN`. | It sets `ASLEEP` and waits. |
/// | `ASLEEP` | The thread waits for the signal. | It sets `WOKEN` and signals. | It is not called. |
/// | `WOKEN` | The future must be polled again. | It changes nothing. | It returns at once. |
///
/// Each poll starts by setting `AWAKE`, so a wake-up during a poll is never lost.
#[derive(Default)]
struct Sleeper {
    state: AtomicU8,
    bed: Mutex<()>,
    signal: Condvar,
}

impl Sleeper {
    /// Sleeps until a wake-up or `deadline`. It may return early, so the caller must poll again.
    fn sleep(&self, deadline: Moment) {
        let bed = lock(&self.bed);
        if self.state.compare_exchange(AWAKE, ASLEEP, SeqCst, SeqCst).is_ok() {
            drop(clock::wait(&self.signal, bed, deadline));
        }
    }
}

impl Wake for Sleeper {
    fn wake(self: Arc<Sleeper>) {
        if self.state.swap(WOKEN, SeqCst) == ASLEEP {
            // The sleeper holds this lock until it waits, so the signal cannot come too early.
            drop(lock(&self.bed));
            self.signal.notify_one();
        }
    }
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_on_unless([], future)
}

/// Works like [`block_on`], and also polls the future when one of `tokens` is cancelled.
pub(crate) fn block_on_unless<T, const N: usize>(
    tokens: [Option<&CancelToken>; N],
    future: impl Future<Output = T>,
) -> T {
    // The user's callback may make a call in the middle of another. The inner call finds no sleeper
    // and makes its own, and it restores the outer call's alarm when it ends. A call on a thread
    // whose thread-locals are being destroyed also makes its own sleeper.
    let sleeper = SLEEPER.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let outer_alarm = ALARM.get();
    let (waker, mut future) = (Waker::from(Arc::clone(&sleeper)), pin!(future));
    let mut sign_up_at = if N == 0 { Moment::NEVER } else { clock::now() + BRIEF };
    // The tokens wake this thread for as long as these values live.
    let mut _sign_ups = None;
    loop {
        sleeper.state.store(AWAKE, SeqCst);
        ALARM.set(Moment::NEVER);
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            ALARM.set(outer_alarm);
            let _ = SLEEPER.try_with(|kept| kept.set(Some(sleeper)));
            return output;
        }
        if sign_up_at != Moment::NEVER && clock::has_passed(sign_up_at) {
            sign_up_at = Moment::NEVER;
            // The loop polls again before it sleeps, in case a token was cancelled before this.
            _sign_ups = Some(tokens.map(|token| Some(token?.sign_up(&waker))));
        } else {
            sleeper.sleep(ALARM.get().min(sign_up_at));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    #[test]
    fn a_call_inside_another_leaves_it_its_alarm_and_its_wake_ups() {
        block_on(poll_fn(|outer| {
            SystemClock.wake_at(Moment::ORIGIN);
            block_on(poll_fn(|inner| {
                assert!(!inner.waker().will_wake(outer.waker()));
                Poll::Ready(())
            }));
            assert_eq!(ALARM.get(), Moment::ORIGIN);
            Poll::Ready(())
        }));
    }
}
