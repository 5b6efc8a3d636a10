//! One lock call, from its first round to its grant or its error.

use std::time::Duration;

use super::acquire::{Bid, Cancellation, Grant, acquire};
use super::queue::Queued;
use super::retry::{Policy, Retry, Step};
use crate::protocol::error::Error;
use crate::protocol::host::Event;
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
    let error = loop {
        step = match cancellation().map_or(step, Step::GiveUp) {
            Step::Ask => {
                let subscribed = quorum.wakes.subscribed.get();
                queued.iter().for_each(|queued| queued.bell.reset());
                match acquire(quorum, bid, retry.limits(), queued.as_ref(), cancellation).await {
                    Ok(grant) => {
                        queued.into_iter().for_each(|queued| queued.won(&grant.claim));
                        return Ok(grant);
                    }
                    Err(miss) => retry.after_miss(*miss, subscribed, host.now()),
                }
            }
            Step::Join { last_ticket, listens_until } => {
                let place = Queued::new(quorum, bid.target, bid.label, last_ticket);
                if let Some(deadline) = listens_until {
                    retry.error().inspect(|error| host.report(Event::Waiting(bid.target, error)));
                    place.subscribe(deadline, || cancellation().is_some()).await;
                }
                queued = Some(place);
                retry.after_rest(true, host.now())
            }
            Step::Leave => {
                queued = None;
                retry.after_rest(false, host.now())
            }
            Step::Rest(end, heeds) => {
                let is_woken = until(host, end, Awaited::Change, |waker| {
                    let bell = queued.as_ref().map(|queued| &queued.bell);
                    bell.is_some_and(|bell| !(bell.rung_by(waker) & heeds).is_empty())
                        || cancellation().is_some()
                });
                retry.after_rest(is_woken.await, host.now())
            }
            Step::GiveUp(error) => break error,
        };
    };
    if let Some(queued) = queued {
        queued.leave().await;
    }
    Err(error)
}
