//! An acquire that the nodes keep until the holder's release runs it, so that a lock changes hands
//! in one round trip. It is only a slow request: validity counts from when it was sent.

use std::task::Waker;
use std::time::Duration;

use super::asker::Asker;
use super::ballot::{Ballot, Bid, Grant};
use crate::format::target::Mode;
use crate::moment::Moment;
use crate::protocol::node::bell::{Bell, News};
use crate::protocol::quorum::Quorum;
use crate::protocol::time::{Awaited, until};
use crate::protocol::vote::round::Enough;
use crate::protocol::vote::tally::{Acquired, Tally};

const LONGEST: Duration = Duration::from_millis(250);
const SHORTEST: Duration = Duration::from_millis(2);
/// Parking may take one part in this many of a guard's validity.
const PARTS: u32 = 16;
/// The least time for which the first grant waits for those of the other nodes.
const LEAST_GRACE: Duration = Duration::from_millis(10);

const HAS_GRANT: Enough = |tally| !tally.unparked().yes.is_empty();

pub(super) struct Parked {
    ballot: Ballot,
    grace: Duration,
    /// From then on, the nodes may no longer have it.
    ends: Moment,
}

/// For how long a waiter's next acquire may be parked.
///
/// A waiter that is stopped while it is parked gets the lock all the same, and keeps it for its lease.
/// So it parks only in a line that is seen to move, or if its client waits again and again.
pub(super) fn span(quorum: &Quorum, bid: &Bid<'_>, news: News) -> Option<Duration> {
    let is_mutex = bid.target.mode == Mode::Exclusive && bid.target.names.len() == 1;
    let validity = bid.terms.lease.min(bid.terms.max_hold.unwrap_or(Duration::MAX));
    Some(LONGEST.min(validity / PARTS)).filter(|span| {
        is_mutex
            && *span >= SHORTEST
            && (news.line_has_moved || quorum.wakes.has_waited(quorum.host.now()))
    })
}

/// Whether an acquire that has these votes is worth leaving where it is.
pub(super) fn may_stay(tally: &Tally) -> bool {
    match tally.acquired() {
        Some(Acquired::Busy) => !tally.parked.is_empty(),
        Some(Acquired::Won | Acquired::Unavailable) => false,
        None => !(tally.parked & tally.ran).is_empty(),
    }
}

impl Parked {
    /// The nodes were asked to keep the acquire for `span`.
    pub(super) fn new(ballot: Ballot, span: Duration, now: Moment) -> Parked {
        let grace = now.since(ballot.start).clamp(LEAST_GRACE, LONGEST);
        Parked { grace, ends: ballot.start + span, ballot }
    }

    /// Whether any node has granted it. If not, the first to do so wakes `waker`.
    pub(super) fn has_grant(&self, waker: &Waker) -> bool {
        self.ballot.round.has(HAS_GRANT, waker)
    }

    /// Ends it, as a grant if a majority has run it. Fewer grants would be in everyone's way.
    pub(super) async fn collect(self, asker: &Asker<'_>, bell: &Bell) -> Option<Grant> {
        let (quorum, round) = (asker.quorum, &self.ballot.round);
        if !HAS_GRANT(&round.tally()) {
            self.undo(quorum);
            return None;
        }
        let is_won: Enough = |tally| tally.unparked().acquired() == Some(Acquired::Won);
        let (host, deadline) = (&*quorum.host, asker.deadline.min(quorum.host.now() + self.grace));
        until(host, deadline, Awaited::Reply, |waker| {
            // A node that no longer has the acquire only says that our turn has come.
            let only_rang = bell.rung_by(waker) & round.tally().unparked().no;
            round.has(is_won, waker)
                || (host.now() >= self.ends && !only_rang.is_empty())
                || (asker.cancellation)().is_some()
        })
        .await;
        let mut votes = round.votes();
        votes.tally = votes.tally.unparked();
        self.ballot.close(asker, votes).await.ok()
    }

    pub(super) fn undo(self, quorum: &Quorum) {
        let tally = self.ballot.round.tally();
        self.ballot.undo(quorum, tally.no - tally.parked);
    }
}
