//! One round of a lock call: ask every node, and either win or give back what was granted.

use std::time::Duration;

use super::asker::Asker;
use super::ballot::{Ballot, Bid, Form, Grant};
use super::members;
use super::miss::{Miss, shows_it_is_taken};
use super::parked::{self, Parked};
use super::queue::Queued;
use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::node::bell::Bell;
use crate::protocol::quarantine;
use crate::protocol::quorum::STRAGGLERS;
use crate::protocol::time::{Awaited, until};
use crate::protocol::vote::round::{Enough, Votes};
use crate::protocol::vote::tally::{Acquired, Tally};

/// The least that a split vote waits for the nodes that are still silent.
const LEAST_GRACE: Duration = Duration::from_millis(2);
/// The most, which leaves a waiter time to refresh its place.
const MOST_GRACE: Duration = Duration::from_secs(2);

/// What the call's earlier rounds have taught.
#[derive(Clone, Copy)]
pub(super) struct Limits<'a> {
    pub(super) deadline: Moment,
    /// How many times its own length a split vote waits for the silent nodes.
    pub(super) patience: u32,
    /// Whether the call has yet to see that the lock is really taken.
    pub(super) is_unsure: bool,
    /// The slots of a semaphore that looked free.
    pub(super) slots: &'a [u16],
}

/// Tries for a lock without waiting for its holder. When it fails, it has taken nothing, or has
/// left its acquire parked in `queued`.
pub(super) async fn acquire(
    asker: &Asker<'_>,
    bid: &Bid<'_>,
    limits: Limits<'_>,
    queued: Option<&mut Queued<'_>>,
) -> Result<Grant, Box<Miss>> {
    let (quorum, bell) = (asker.quorum, queued.as_ref().map(|queued| &*queued.bell));
    let news = bell.map(Bell::reset).unwrap_or_default();
    if quorum.turns.are_behind(&*quorum.host) {
        let cause = "this client holds as many guards as it can renew in time";
        Err(Error::unavailable(format!("cannot lock {}: {cause}", bid.target), Vec::new(), false))?;
    }
    asker.reach_majority(bid.target).await?;
    members::meet_all(asker).await;
    quarantine::check(asker, bid.terms.lease, || format!("cannot lock {}", bid.target)).await?;

    let guess = if bell.is_none() && limits.slots.is_empty() {
        quorum.freed.take(bid.target)
    } else {
        news.free_slot
    };
    // A grant that nobody hears of would pass for a holder, and turn every contender away.
    let listens = queued.as_ref().is_some_and(|queued| queued.listens);
    let span = parked::span(quorum, bid, news).filter(|_| listens);
    let form = Form {
        place: queued.as_ref().map(|queued| &queued.place),
        slots: if guess.is_some() { guess.as_slice() } else { limits.slots },
        is_unsure: limits.is_unsure,
        park: span.zip(bell),
    };
    let ballot = Ballot::post(quorum, bid, form);
    let mut votes = verdict(asker, &ballot, limits, bell).await;
    if votes.tally.acquired() == Some(Acquired::Won) && !votes.tally.is_complete() {
        // Half of the lease is left to the holder in any case.
        let span = (ballot.start, ballot.start + bid.terms.lease / 2);
        votes = members::hear_out(asker, &ballot.round, span).await;
    }
    match queued {
        Some(queued) if parked::may_stay(&votes.tally) => {
            let miss = ballot.miss(quorum, &votes);
            queued.parked = Some(Parked::new(ballot, span.unwrap_or_default(), quorum.host.now()));
            Err(Box::new(miss))
        }
        _ => ballot.close(asker, votes).await,
    }
}

/// The votes on an acquire, once more of them are not worth the wait.
async fn verdict(
    asker: &Asker<'_>,
    ballot: &Ballot,
    limits: Limits<'_>,
    bell: Option<&Bell>,
) -> Votes {
    let (host, Ballot { round, start, .. }) = (&*asker.quorum.host, ballot);
    let deadline = ballot.valid_until.min(*start + asker.quorum.settings.patience());
    let votes = asker.wait(round, |tally| tally.is_decided() || tally.is_split(), deadline).await;
    let enough: Enough = match votes.tally.acquired() {
        Some(Acquired::Unavailable) => {
            return asker.wait(round, Tally::is_complete, host.now() + STRAGGLERS).await;
        }
        Some(Acquired::Busy) if limits.is_unsure && !shows_it_is_taken(&votes) => {
            Tally::is_complete
        }
        None if votes.tally.is_split() => Tally::is_decided,
        _ => return votes,
    };
    // The grants of a split vote are in everyone's way, so it waits only a moment for a silent node.
    let (now, grace) = (host.now(), host.now().since(*start).clamp(LEAST_GRACE, MOST_GRACE));
    let votes = asker.wait(round, enough, deadline.min(now + grace)).await;
    if votes.tally.is_decided() {
        return votes;
    }
    // It waits longer each time, unless a node that refused says that our turn has come, or what
    // was in our way there expires.
    let expires = votes.refusals.iter().map(|refusal| refusal.look_again).min();
    let end = now + MOST_GRACE.min(grace * limits.patience).min(expires.unwrap_or(MOST_GRACE));
    until(host, end.min(deadline).min(asker.deadline), Awaited::Reply, |waker| {
        let rung_by = bell.map(|bell| bell.rung_by(waker)).unwrap_or_default();
        round.has(enough, waker)
            || !(rung_by & round.tally().no).is_empty()
            || (asker.cancellation)().is_some()
    })
    .await;
    round.votes()
}
