//! Being told the time, and waiting.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use crate::moment::Moment;

/// The monotonic clock of whoever polls the protocol.
pub(crate) trait Time: Send + Sync {
    fn now(&self) -> Moment;

    /// Has the future that is being polled polled again at `at`, if nothing wakes it sooner.
    fn wake_at(&self, at: Moment, awaited: Awaited);
}

/// What a wait is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// It may be only microseconds away.
    Reply,
    Change,
}

/// Waits until `is_ready` or `deadline`, and tells whether it is ready. `is_ready` must see to it
/// that the waker is woken when that may have changed.
pub(crate) async fn until(
    time: &dyn Time,
    deadline: Moment,
    awaited: Awaited,
    mut is_ready: impl FnMut(&Waker) -> bool,
) -> bool {
    poll_fn(|context| {
        if is_ready(context.waker()) {
            Poll::Ready(true)
        } else if time.now() >= deadline {
            Poll::Ready(false)
        } else {
            time.wake_at(deadline, awaited);
            Poll::Pending
        }
    })
    .await
}
