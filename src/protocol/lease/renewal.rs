//! What the timer does for one lease. None of it blocks.

use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;
use std::time::Duration;

use log::Level;

use super::held::Lease;
use super::lookout;
use crate::moment::{Moment, millis};
use crate::protocol::host::Event;
use crate::protocol::quorum::Quorum;
use crate::sync::lock;

/// When a new lease first needs [`tick`].
pub(crate) fn first_due(lease: &Lease, quorum: &Quorum) -> Moment {
    let state = lock(&lease.state);
    match lease.claim.is_disputed.load(SeqCst) || may_be_forgotten(quorum, state.asked) {
        true => state.asked,
        false => state.renew_at.min(state.valid_until).min(state.asked + lookout::period(quorum)),
    }
}

/// Whether a node has been found to have lost its data since a lease `asked` for its key.
fn may_be_forgotten(quorum: &Quorum, asked: Moment) -> bool {
    lock(&quorum.trust).last_loss().is_some_and(|found| found > asked)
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
            if may_be_forgotten(quorum, state.asked) {
                state.renew_at = state.renew_at.min(now);
            }
            if now < state.renew_at {
                let next_look = lookout::look(quorum, state.asked, now);
                return Some(state.renew_at.min(valid_until).min(next_look));
            }
            let due = state.renew_at;
            if !state
                .turn
                .get_or_insert_with(|| quorum.turns.take(due, valid_until, waker))
                .has_come()
            {
                return Some(valid_until);
            }
            // A node that takes the key again must keep it for as long as the guard is valid.
            let left = Duration::from_millis(millis(valid_until.since(now)).max(1));
            let may_grow = lease.terms.auto_renew && valid_until != lease.not_after;
            let length = if may_grow { lease.terms.lease.max(left) } else { left };
            let renewed_until = quorum.settings.drift.valid_until(now, lease.terms.lease);
            state.asked = now;
            state.renew_at =
                if may_grow { lease.terms.renewal_due(now, renewed_until) } else { Moment::NEVER };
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
