//! Reading the host's clock, and waiting. Every wait in the protocol is an [`until`].

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::moment::Moment;

/// The monotonic clock of whoever polls the protocol.
pub(crate) trait Time: Send + Sync {
    fn now(&self) -> Moment;

    /// Asks the host to poll the present future again at `at`, or sooner.
    fn wake_at(&self, at: Moment);
}

/// Waits until `is_ready` or `deadline`, and returns whether it is ready. `is_ready` is given a
/// waker, and must arrange for that to be woken when its answer may have changed.
pub(crate) async fn until(
    time: &dyn Time,
    deadline: Moment,
    mut is_ready: impl FnMut(&Waker) -> bool,
) -> bool {
    poll_fn(|context| {
        if is_ready(context.waker()) {
            Poll::Ready(true)
        } else if time.now() >= deadline {
            Poll::Ready(false)
        } else {
            time.wake_at(deadline);
            Poll::Pending
        }
    })
    .await
}

/// Sleeps for `span`, or until it is polled while `is_cut_short`. Nothing here wakes it for that,
/// so the host must.
pub(crate) async fn pause(time: &dyn Time, span: Duration, is_cut_short: impl Fn() -> bool) {
    until(time, time.now() + span, |_| is_cut_short()).await;
}

/// [`join`] runs at most this many futures at once, whose requests fill half of a lane's queue.
pub(crate) const WINDOW: usize = 2048;

/// Runs the futures side by side, so that their requests share batches. The outputs are in their
/// order.
pub(crate) async fn join<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let (mut futures, mut running, mut outputs) =
        (futures.into_iter().fuse(), Vec::new(), Vec::new());
    poll_fn(|context| {
        let mut is_pending =
            |outputs: &mut [Option<_>], (at, future): &mut (usize, Pin<Box<F>>)| {
                let Poll::Ready(output) = future.as_mut().poll(context) else { return true };
                outputs[*at] = Some(output);
                false
            };
        running.retain_mut(|future| is_pending(&mut outputs, future));
        while running.len() < WINDOW
            && let Some(future) = futures.next()
        {
            let mut future = (outputs.len(), Box::pin(future));
            outputs.push(None);
            if is_pending(&mut outputs, &mut future) {
                running.push(future);
            }
        }
        if running.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    outputs.into_iter().flatten().collect()
}
