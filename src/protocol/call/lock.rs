//! One lock call: it makes rounds until one wins, or until [`Retry`] gives up.
//!
//! A free lock is won in the first round. It never waits in the queue, so `queued` stays `None`.

use std::time::Duration;

use log::Level;

use super::acquire::{Acquire, Hints, LockCall, Win, new_claim};
use super::failed_round::FailedRound;
use super::retry::{Next, Policy, Retry};
use super::waiting::inbox::Inbox;
use super::waiting::parked::{self, Parked};
use super::waiting::queue::{self, Queued};
use super::{holder, objections};
use crate::protocol::cutoff::Cutoff;
use crate::protocol::error::Error;
use crate::protocol::host::Event;
use crate::protocol::quarantine;

/// Tries until `timeout` is over. Zero means one attempt, which only the node timeouts bound.
///
/// The host must poll the future when the call is cancelled, because nothing here wakes it then.
pub(crate) async fn lock(
    call: &LockCall<'_>,
    timeout: Duration,
    policy: Policy<'_>,
) -> Result<Win, Error> {
    let LockCall { quorum, target, cancellation, .. } = *call;
    let host = &*quorum.host;
    let mut retry = Retry::new(policy, host.now(), timeout, quorum.settings.outage_timeout);
    let mut next = Next::Round;
    let mut queued: Option<Queued<'_>> = None;
    let mut has_announced_quarantine = false;
    let outcome = loop {
        if let Some(error) = cancellation() {
            break Err(error);
        }
        let cutoff = Cutoff::new(quorum, retry.round_deadline(), cancellation);
        let will_sleep = matches!(next, Next::Sleep { .. });
        if let Some(queued) = &mut queued
            && let Some(win) = queued.collect_parked(cutoff, will_sleep).await
        {
            break Ok(win);
        }
        next = match next {
            Next::Round => {
                let subscribed = quorum.subscriptions.subscribed.get();
                match one_round(call, cutoff, retry.hints(), queued.as_mut()).await {
                    Ok(win) => break Ok(win),
                    Err(failure) => retry.after_failure(*failure, subscribed, host.now()),
                }
            }
            Next::JoinQueue { last_ticket, waits_until } => {
                queued = Some(Queued::join(call, last_ticket, waits_until, retry.error()).await);
                retry.after_pause(true, host.now())
            }
            Next::LeaveQueue => {
                queued = None;
                if let Some(error) = retry.error()
                    && error.resumes_in().is_some()
                    && !has_announced_quarantine
                {
                    has_announced_quarantine = true;
                    host.report(Event::Waiting(target, error));
                    host.report(Event::Log(Level::Warn, format_args!("{error}")));
                }
                retry.after_pause(false, host.now())
            }
            Next::Sleep { until, heeds } => {
                let was_woken = queue::sleep(call, queued.as_ref(), until, heeds).await;
                retry.after_pause(was_woken, host.now())
            }
            Next::GiveUp(error) => {
                break Err(holder::busy_despite_quarantine(quorum, target, error).await);
            }
        };
    };
    match (queued, &outcome) {
        (Some(queued), Ok(win)) => queued.leave_as_winner(&win.claim),
        (Some(queued), Err(_)) => queued.leave().await,
        (None, _) => {}
    }
    match outcome {
        Ok(win) => Ok(win),
        Err(error) => Err(holder::add_to_error(quorum, target, cancellation, error).await),
    }
}

/// Asks every node for the lock once. If that fails, whatever was granted has been undone, unless
/// the acquire stays parked in `queued`.
async fn one_round(
    call: &LockCall<'_>,
    cutoff: Cutoff<'_>,
    hints: Hints<'_>,
    queued: Option<&mut Queued<'_>>,
) -> Result<Win, Box<FailedRound>> {
    let inbox = queued.as_ref().map(|queued| &*queued.inbox);
    let wake_ups = inbox.map(Inbox::take);
    get_ready(call, cutoff).await?;

    let listens = queued.as_ref().is_some_and(|queued| queued.listens);
    let park_for = parked::span(call, wake_ups, listens);
    let place = queued.as_ref().map(|queued| &queued.place);
    let claim = new_claim(call, hints, place, wake_ups);
    let acquire = Acquire::post(call, claim, hints, park_for.zip(inbox));
    let votes = acquire.votes(call.quorum, cutoff, hints, inbox).await;

    if let Some(queued) = queued
        && parked::may_stay(&votes.tally)
    {
        let failure = acquire.failure(call.quorum, &votes);
        let now = call.quorum.host.now();
        queued.parked = Some(Parked::new(acquire, park_for.unwrap_or_default(), now));
        return Err(Box::new(failure));
    }
    acquire.finish(call.quorum, cutoff, votes).await
}

/// Does all that can be slow before the lease begins to run, and fails if no acquire should be sent.
/// For a client that is connected to healthy nodes, none of it waits.
async fn get_ready(call: &LockCall<'_>, cutoff: Cutoff<'_>) -> Result<(), Error> {
    let LockCall { quorum, target, terms, .. } = *call;
    if quorum.turns.are_behind(&*quorum.host) {
        let cause = "this client holds as many guards as it can renew in time";
        let what = format!("cannot lock {target}: {cause}");
        return Err(Error::unavailable(what, Vec::new(), false));
    }
    quorum.reach_majority(cutoff, target).await?;
    objections::wait_before_first_lock(quorum, cutoff).await;
    quarantine::check(quorum, cutoff, terms.lease, || format!("cannot lock {target}")).await
}
