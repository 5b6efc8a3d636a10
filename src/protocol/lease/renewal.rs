//! What the timer does for one lease. None of it blocks, because one thread renews them all.

use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;
use std::time::Duration;

use log::Level;

use super::extend::{Extended, Extension};
use super::held::Lease;
use super::probing;
use crate::moment::{Moment, millis};
use crate::protocol::host::Event;
use crate::protocol::quorum::Quorum;
use crate::sync::lock;

/// What has come of checking whether a renewal is due.
enum Start {
    Started(Box<Extension>),
    /// It is not due, or its turn has not come. The timer is to look again at this moment.
    Later(Moment),
    LeaseHasEnded,
}

/// Says when a new lease first needs [`tick`].
pub(crate) fn first_due(lease: &Lease, quorum: &Quorum) -> Moment {
    let state = lock(&lease.state);
    if lease.claim.has_objection.load(SeqCst) || may_be_forgotten(quorum, state.asked) {
        // The lease is due at once. The timer was told of this trouble before it had the lease, and
        // will not be told again.
        return state.asked;
    }
    state.renew_at.min(state.valid_until).min(state.asked + probing::period(quorum))
}

/// Does what is due. It returns `None` if the lease has ended. Otherwise it must be called again at
/// the moment that it returns, or sooner if `waker` is woken.
pub(crate) fn tick(lease: &Lease, quorum: &Quorum, waker: &Waker) -> Option<Moment> {
    let mut renewal = lock(&lease.state).renewal.take();
    if let Some(outcome) = renewal.as_ref().and_then(|renewal| renewal.outcome(quorum)) {
        renewal = None;
        finish(lease, quorum, outcome);
    }
    let renewal = match renewal {
        Some(renewal) => renewal,
        None => match start_if_due(lease, quorum, waker) {
            Start::Started(renewal) => renewal,
            Start::Later(next_tick) => return Some(next_tick),
            Start::LeaseHasEnded => return None,
        },
    };
    let now = quorum.host.now();
    let next_tick = if renewal.wake_when_decided(waker) { renewal.next_check(now) } else { now };
    lease.if_valid(quorum).ok()?.renewal = Some(renewal);
    Some(next_tick)
}

/// Starts a renewal if one is due and its turn has come.
fn start_if_due(lease: &Lease, quorum: &Quorum, waker: &Waker) -> Start {
    let Ok(mut state) = lease.if_valid(quorum) else { return Start::LeaseHasEnded };
    let (now, valid_until) = (quorum.host.now(), state.valid_until);
    if may_be_forgotten(quorum, state.asked) {
        state.renew_at = state.renew_at.min(now);
    }
    let due = state.renew_at;
    if now < due {
        let next_probe = probing::probe_if_due(quorum, state.asked, now);
        return Start::Later(due.min(valid_until).min(next_probe));
    }
    let turn = state.turn.get_or_insert_with(|| {
        let are_nodes_near = quorum.nodes.iter().all(|node| node.is_near.load(SeqCst));
        quorum.turns.take(due, valid_until, are_nodes_near, waker)
    });
    if let Some(next_check) = turn.still_to_come(now) {
        return Start::Later(next_check.min(valid_until));
    }
    // A node that takes the key again must keep it for as long as the guard is valid.
    let mut length = Duration::from_millis(millis(valid_until.since(now)).max(1));
    state.asked = now;
    state.renew_at = Moment::NEVER;
    if lease.terms.auto_renew && valid_until != lease.not_after {
        length = length.max(lease.terms.lease);
        let renewed_until = quorum.settings.drift.valid_until(now, lease.terms.lease);
        state.renew_at = lease.terms.renewal_due(now, renewed_until);
    }
    drop(state);
    Start::Started(Box::new(lease.post_extend(quorum, length, valid_until)))
}

/// Takes in the outcome of a renewal, and plans another try if too few nodes confirmed it.
fn finish(lease: &Lease, quorum: &Quorum, outcome: Extended) {
    lock(&lease.state).turn = None;
    if let Err(error) = lease.apply(quorum, outcome)
        && !error.is_lost()
    {
        quorum.host.report(Event::Log(Level::Debug, format_args!("{error}")));
        let (mut state, now) = (lock(&lease.state), quorum.host.now());
        state.renew_at = now + retry_pause(state.valid_until.since(now));
    }
}

/// Whether a node has been found to have lost its data since a lease last `asked` for its key.
fn may_be_forgotten(quorum: &Quorum, asked: Moment) -> bool {
    lock(&quorum.trust).last_loss().is_some_and(|found| found > asked)
}

/// Says how long to pause after a renewal that was not confirmed. That shrinks as the end comes
/// near.
fn retry_pause(remaining: Duration) -> Duration {
    (remaining / 8).clamp(Duration::from_millis(5), Duration::from_millis(500))
}
