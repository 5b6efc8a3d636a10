//! One lock call, from its first round to its grant or its error.

use std::task::Waker;
use std::time::Duration;

use log::Level;

use super::acquire::acquire;
use super::asker::{Asker, Cancellation};
use super::ballot::{Bid, Grant};
use super::holder;
use super::parked::Parked;
use super::queue::Queued;
use super::retry::{Policy, Retry, Step};
use crate::format::target::{Mode, Target};
use crate::moment::Moment;
use crate::protocol::error::{Error, InTheWay};
use crate::protocol::host::Event;
use crate::protocol::look::look;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::{Awaited, until};

/// Tries until `timeout` is over. Zero means one attempt, which only the node timeouts bound.
///
/// The future must be polled when `cancellation` comes about.
pub(crate) async fn lock(
    quorum: &Quorum,
    bid: &Bid<'_>,
    timeout: Duration,
    policy: Policy<'_>,
    cancellation: Cancellation<'_>,
) -> Result<Grant, Error> {
    let host = &*quorum.host;
    let mut retry = Retry::new(policy, host.now(), timeout, quorum.settings.outage_timeout);
    let (mut step, mut queued) = (Step::Ask, None::<Queued<'_>>);
    let mut has_said = false;
    let outcome = loop {
        if let Some(error) = cancellation() {
            break Err(error);
        }
        let asker = Asker { quorum, deadline: retry.limits().deadline, cancellation };
        // An acquire stays parked only while the call rests, and no node has run it.
        let ends = |parked: &mut Parked| {
            !matches!(step, Step::Rest(..)) || parked.has_grant(Waker::noop())
        };
        if let Some(Queued { parked, bell, .. }) = &mut queued
            && let Some(parked) = parked.take_if(ends)
            && let Some(grant) = parked.collect(&asker, bell).await
        {
            break Ok(grant);
        }
        step = match step {
            Step::Ask => {
                let subscribed = quorum.wakes.subscribed.get();
                match acquire(&asker, bid, retry.limits(), queued.as_mut()).await {
                    Ok(grant) => break Ok(grant),
                    Err(miss) => retry.after_miss(*miss, subscribed, host.now()),
                }
            }
            Step::Join { last_ticket, listens_until } => {
                let mut place = Queued::new(quorum, bid.target, bid.label, last_ticket);
                if let Some(deadline) = listens_until {
                    retry.error().inspect(|error| host.report(Event::Waiting(bid.target, error)));
                    place.subscribe(deadline, || cancellation().is_some()).await;
                }
                queued = Some(place);
                retry.after_rest(true, host.now())
            }
            Step::Leave => {
                queued = None;
                let quarantine = retry.error().filter(|error| error.resumes_in().is_some());
                if let Some(error) = quarantine.filter(|_| !std::mem::replace(&mut has_said, true))
                {
                    host.report(Event::Waiting(bid.target, error));
                    host.report(Event::Log(Level::Warn, format_args!("{error}")));
                }
                retry.after_rest(false, host.now())
            }
            Step::Rest(end, heeds) => {
                let mut is_rung = false;
                until(host, end, Awaited::Change, |waker| {
                    let Some(Queued { bell, parked, .. }) = &queued else {
                        return cancellation().is_some();
                    };
                    is_rung = !(bell.rung_by(waker) & heeds).is_empty();
                    is_rung
                        || parked.as_ref().is_some_and(|parked| parked.has_grant(waker))
                        || cancellation().is_some()
                })
                .await;
                retry.after_rest(is_rung, host.now())
            }
            Step::GiveUp(error) if error.resumes_in().is_some() => {
                break Err(busy_all_the_same(quorum, bid.target).await.unwrap_or(error));
            }
            Step::GiveUp(error) => break Err(error),
        };
    };
    match (queued, &outcome) {
        (Some(queued), Ok(grant)) => queued.won(&grant.claim),
        (Some(queued), Err(_)) => queued.leave().await,
        (None, _) => {}
    }
    let asker = Asker { quorum, deadline: Moment::NEVER, cancellation };
    match outcome {
        Ok(grant) => Ok(grant),
        Err(error) => Err(holder::name(&asker, bid.target, error).await),
    }
}

/// The error for a lock that nodes in quarantine show to be held. Their word is enough for that.
async fn busy_all_the_same(quorum: &Quorum, target: &Target) -> Option<Error> {
    let status = look(quorum, target.names.first()?).await.ok()?;
    let holders = status.holders();
    let has_room = match target.mode {
        Mode::Exclusive => false,
        Mode::Read => true,
        Mode::Permit(permits) => holders.len() < permits.into(),
    };
    let holder = holders.iter().find(|holder| !has_room || holder.mode() != target.mode)?;
    Some(Error::busy(target.to_string(), InTheWay::Holder(Box::new(holder.clone())), Vec::new()))
}
