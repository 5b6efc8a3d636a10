//! What the timer does for one lease. None of it blocks.

use std::sync::Arc;
use std::time::Duration;

use super::Lease;
use crate::clock::Moment;
use crate::engine::Engine;
use crate::sync::lock;

/// When to renew a lease that began at `start`: after a third of it, or sooner if drift takes much of it.
pub(super) fn due(start: Moment, lease: Duration, valid_until: Moment) -> Moment {
    start + (lease / 3).min(valid_until.since(start) / 2)
}

/// The pause after a renewal that was not confirmed. It shrinks as the end comes near.
fn retry_pause(remaining: Duration) -> Duration {
    (remaining / 8).clamp(Duration::from_millis(5), Duration::from_millis(500))
}

impl Lease {
    /// Does what is due, and returns when to be called again.
    pub(super) fn tick(self: &Arc<Lease>, engine: &Engine) -> Option<Moment> {
        let renewal = lock(&self.state).renewal.take();
        if let Some(renewal) = renewal {
            let Some(outcome) = renewal.poll(&engine.quorum) else {
                let next = renewal.next_look();
                lock(&self.state).renewal = Some(renewal);
                return Some(next);
            };
            if let Err(error) = self.apply(engine, outcome)
                && !error.is_lost()
            {
                log::debug!("{error}");
                let mut state = lock(&self.state);
                state.renew_at = Moment::now() + retry_pause(state.valid_until.left());
            }
        }

        let mut state = lock(&self.state);
        if let Some(why) = self.loss(&state) {
            self.lose(engine, state, why);
            return None;
        }
        let (now, valid_until) = (Moment::now(), state.valid_until);
        if now < state.renew_at || valid_until == self.not_after {
            return Some(if now < state.renew_at {
                state.renew_at.min(valid_until)
            } else {
                valid_until
            });
        }
        state.renew_at =
            due(now, self.terms.lease, engine.quorum.drift.valid_until(now, self.terms.lease));
        drop(state);

        let (timer, lease) = (Arc::clone(&engine.timer), Arc::downgrade(self));
        let wake = move || {
            if let Some(lease) = lease.upgrade() {
                timer.schedule(&lease, Moment::ORIGIN);
            }
        };
        let renewal = engine.quorum.extend(
            &self.claim,
            self.terms.lease,
            Some(valid_until),
            Some(Box::new(wake)),
        );
        let next = renewal.next_look();
        lock(&self.state).renewal = Some(Box::new(renewal));
        Some(next)
    }
}
