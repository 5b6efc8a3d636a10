//! What the timer does for one lease. None of it blocks.

use std::task::Waker;
use std::time::Duration;

use log::Level;

use super::held::Lease;
use crate::moment::Moment;
use crate::protocol::host::Event;
use crate::protocol::quorum::Quorum;
use crate::sync::lock;

/// When a new lease first needs [`tick`].
pub(crate) fn first_due(lease: &Lease) -> Moment {
    let state = lock(&lease.state);
    state.renew_at.min(state.valid_until)
}

/// Does what is due. Unless the lease has ended, it must be called again at the moment that it
/// returns, or sooner if `waker` is woken.
pub(crate) fn tick(lease: &Lease, quorum: &Quorum, waker: &Waker) -> Option<Moment> {
    let host = &*quorum.host;
    let mut renewal = lock(&lease.state).renewal.take();
    if let Some(outcome) = renewal.as_ref().and_then(|renewal| renewal.outcome(quorum)) {
        (renewal, lock(&lease.state).turn) = (None, None);
        if let Err(error) = lease.apply(quorum, outcome)
            && !error.is_lost()
        {
            host.report(Event::Log(Level::Debug, format_args!("{error}")));
            let (mut state, now) = (lock(&lease.state), host.now());
            state.renew_at = now + retry_pause(state.valid_until.since(now));
        }
    }

    let renewal = match renewal {
        Some(renewal) => renewal,
        None => {
            let (mut state, now) = (lease.if_valid(quorum).ok()?, host.now());
            let valid_until = state.valid_until;
            if valid_until == lease.not_after {
                state.turn = None;
                return Some(valid_until);
            } else if now < state.renew_at {
                return Some(state.renew_at.min(valid_until));
            }
            let due = state.renew_at;
            if !state
                .turn
                .get_or_insert_with(|| quorum.turns.take(due, valid_until, waker))
                .has_come()
            {
                return Some(valid_until);
            }
            let length = lease.terms.lease;
            state.renew_at =
                lease.terms.renewal_due(now, quorum.settings.drift.valid_until(now, length));
            drop(state);
            Box::new(lease.ask(quorum, length, valid_until))
        }
    };
    let now = host.now();
    let next = if renewal.wake_when_decided(waker) { renewal.next_look(now) } else { now };
    lease.if_valid(quorum).ok()?.renewal = Some(renewal);
    Some(next)
}

/// The pause after a renewal that was not confirmed. It shrinks as the end comes near.
fn retry_pause(remaining: Duration) -> Duration {
    (remaining / 8).clamp(Duration::from_millis(5), Duration::from_millis(500))
}
