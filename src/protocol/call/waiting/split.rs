//! Telling a lock that is taken from a vote that contenders have split between them.
//!
//! If each contender took the others' grants for a holder, nobody would win a free lock. So a call
//! that cannot tell waits in the queue, where the order settles the split, until it wins or is sure.

use std::ops::Range;
use std::time::Duration;

use super::inbox::Inbox;
use super::refusals::{HolderId, Refusals, is_behind, is_held};
use crate::moment::Moment;
use crate::protocol::cutoff::Cutoff;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::round::{Enough, Round, Votes};
use crate::protocol::vote::tally::{Acquired, Tally};

/// A contender gives its grants back within this time and a few round trips. A holder keeps them.
const SETTLING: Duration = Duration::from_millis(200);
const SETTLING_ROUNDS: u32 = 8;
/// After this long a lock counts as busy, whatever its votes look like.
const LONGEST_SPLIT: Duration = Duration::from_secs(10);
/// A split vote waits at least this long for the nodes that are still silent.
const LEAST_GRACE: Duration = Duration::from_millis(2);
/// It waits at most this long, which leaves a waiter time to refresh its place.
const MOST_GRACE: Duration = Duration::from_secs(2);

/// Whether a call's refusals may come from a split vote. It reports "busy" only once they cannot.
///
/// | state | on | it becomes |
/// |---|---|---|
/// | `Untested` | a refusal that shows a holder on a majority, or waiters ahead | `RuledOut` |
/// | `Untested` | any other refusal | `Suspected` |
/// | `Suspected` | a holder on a majority, the same refusal for too long, or 10 s | `RuledOut` |
/// | `Suspected` | an outage | `Untested` |
pub(crate) enum Split {
    Untested,
    Suspected {
        began: Moment,
        /// A holder that stays in the way for this long is a real one, and not a contender.
        span: Duration,
        /// The holder that was last in the way, and since when it has been.
        holder: Option<HolderId>,
        holder_since: Moment,
    },
    RuledOut,
}

impl Split {
    /// Takes in the refusals of a round that took `round_trip`.
    pub(crate) fn note(&mut self, refusals: &Refusals, round_trip: Duration, now: Moment) {
        match self {
            Split::Untested if refusals.is_held || refusals.is_behind => *self = Split::RuledOut,
            Split::Untested => {
                let span = SETTLING + round_trip * SETTLING_ROUNDS;
                let holder = refusals.holder.clone();
                *self = Split::Suspected { began: now, span, holder, holder_since: now };
            }
            Split::Suspected { began, span, holder, holder_since } => {
                if *holder != refusals.holder {
                    (*holder, *holder_since) = (refusals.holder.clone(), now);
                }
                // At this stage, a waiter ahead of us does not prove that the lock is busy. It may
                // be a contender that saw our grants, and is about to leave.
                let since = if refusals.is_behind { *began } else { *holder_since };
                let has_lasted = refusals.is_decided && now >= since + *span;
                if refusals.is_held || has_lasted || now >= *began + LONGEST_SPLIT {
                    *self = Split::RuledOut;
                }
            }
            Split::RuledOut => {}
        }
    }

    pub(crate) fn note_outage(&mut self) {
        if matches!(self, Split::Suspected { .. }) {
            *self = Split::Untested;
        }
    }

    /// When the suspicion ends at the latest, if there is one.
    pub(crate) fn suspected_until(&self) -> Option<Moment> {
        match self {
            Split::Suspected { began, .. } => Some(*began + LONGEST_SPLIT),
            Split::Untested | Split::RuledOut => None,
        }
    }

    pub(crate) fn is_ruled_out(&self) -> bool {
        matches!(self, Split::RuledOut)
    }
}

/// Says which further votes an acquire should wait for, if those so far look split.
pub(crate) fn votes_to_wait_for(votes: &Votes, may_be_split: bool) -> Option<Enough> {
    match votes.tally.acquired() {
        // It has failed, but the other nodes may show that the lock really has a holder.
        Some(Acquired::Refused) if may_be_split && !is_behind(votes) && !is_held(votes) => {
            Some(Tally::is_complete)
        }
        // A node that is still silent could make it a win.
        None if votes.tally.is_refused_so_far() => Some(Tally::is_decided),
        _ => None,
    }
}

/// Gives the silent nodes a little longer, within the `span` from the acquire's start to its
/// deadline. It cannot be much longer, because a split vote's grants are in everyone's way.
pub(crate) async fn wait_for_more(
    quorum: &Quorum,
    cutoff: Cutoff<'_>,
    round: &Round,
    enough: Enough,
    span: Range<Moment>,
    grace_factor: u32,
    inbox: Option<&Inbox>,
) -> Votes {
    let now = quorum.host.now();
    let grace = now.since(span.start).clamp(LEAST_GRACE, MOST_GRACE);
    let votes = cutoff.votes(round, enough, span.end.min(now + grace)).await;
    if votes.tally.is_decided() {
        return votes;
    }
    // Each round waits longer than the last, so that a slow node is heard in the end. The wait stops
    // when a node that refused would now grant: it wakes us, or what was in our way there expires.
    let expires = votes.refusals.iter().map(|refusal| refusal.look_again).min();
    let end = now + MOST_GRACE.min(grace * grace_factor).min(expires.unwrap_or(MOST_GRACE));
    cutoff
        .until(end.min(span.end), |waker| {
            let woken_by = inbox.map(|inbox| inbox.woken_by(waker)).unwrap_or_default();
            round.has(enough, waker) || !(woken_by & round.tally().no).is_empty()
        })
        .await;
    round.votes()
}
