//! An acquire that the nodes keep until the holder's release runs it, so that a lock changes hands
//! in one round trip. It is only a slow request: validity still counts from when it was sent.

use std::task::Waker;
use std::time::Duration;

use super::inbox::{Inbox, WakeUps};
use crate::format::target::Mode;
use crate::moment::Moment;
use crate::protocol::call::acquire::{Acquire, LockCall, Win};
use crate::protocol::cutoff::Cutoff;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::round::Enough;
use crate::protocol::vote::tally::{Acquired, Tally};

/// An acquire is parked for at most this long.
const LONGEST: Duration = Duration::from_millis(250);
/// An acquire that could not be parked for this long is not parked at all.
const SHORTEST: Duration = Duration::from_millis(2);
/// Parking may use up one part in this many of a guard's validity.
const PARTS: u32 = 16;
/// After the first node's grant, the others get at least this long to send theirs.
const LEAST_GRACE: Duration = Duration::from_millis(10);

/// Whether any node has granted the acquire, at once or after parking it.
const HAS_GRANT: Enough = |tally| !tally.with_late_grants().yes.is_empty();

/// An acquire that was refused, and that the nodes may still grant.
///
/// | state | on | what follows |
/// |---|---|---|
/// | No node has granted it | a node's grant | It is collected. |
/// | No node has granted it | any other end of the waiter's sleep | It is undone. |
/// | It is being collected | grants from a majority | The lock is won. |
/// | It is being collected | the end of `grace`, or a wake-up with no grant after `expires` | It is undone. |
pub(crate) struct Parked {
    acquire: Acquire,
    /// How long the other nodes' grants may take after the first.
    grace: Duration,
    /// From then on, the nodes may no longer have the acquire.
    expires: Moment,
}

/// Says for how long a call's next acquire may be parked, if at all.
///
/// A waiter that is frozen while it is parked gets the lock all the same, and keeps it for its
/// lease. So it parks only when its turn is likely to come soon: the queue is seen to move, or its
/// client has waited lately. It must also be listening, because other clients would take a grant
/// that it never heard of for a holder.
pub(crate) fn span(
    call: &LockCall<'_>,
    wake_ups: Option<WakeUps>,
    listens: bool,
) -> Option<Duration> {
    let LockCall { quorum, target, terms, .. } = *call;
    let is_mutex = target.mode == Mode::Exclusive && target.names.len() == 1;
    let validity = terms.lease.min(terms.max_hold.unwrap_or(Duration::MAX));
    let span = LONGEST.min(validity / PARTS);
    if !is_mutex || span < SHORTEST {
        return None;
    }
    let expects_turn_soon = wake_ups.is_some_and(|wake_ups| wake_ups.queue_has_moved)
        || quorum.subscriptions.has_waited(quorum.host.now());
    (expects_turn_soon && listens).then_some(span)
}

/// Whether an acquire with these votes is worth leaving parked, and so is not to be undone yet.
pub(crate) fn may_stay(tally: &Tally) -> bool {
    match tally.acquired() {
        Some(Acquired::Refused) => !tally.parked.is_empty(),
        Some(Acquired::Won | Acquired::Unavailable) => false,
        None => !(tally.parked & tally.granted_late).is_empty(),
    }
}

impl Parked {
    /// Keeps track of an acquire that the nodes were asked to park for `span`.
    pub(in crate::protocol::call) fn new(acquire: Acquire, span: Duration, now: Moment) -> Parked {
        let grace = now.since(acquire.start).clamp(LEAST_GRACE, LONGEST);
        Parked { grace, expires: acquire.start + span, acquire }
    }

    /// Whether any node has granted it. If not, the first to do so wakes `waker`.
    pub(super) fn has_grant(&self, waker: &Waker) -> bool {
        self.acquire.round.has(HAS_GRANT, waker)
    }

    /// Returns the win if a majority has granted the acquire. Otherwise it undoes the acquire,
    /// because fewer grants would be in everyone's way.
    pub(super) async fn collect(
        self,
        quorum: &Quorum,
        cutoff: Cutoff<'_>,
        inbox: &Inbox,
    ) -> Option<Win> {
        let (host, round) = (&*quorum.host, &self.acquire.round);
        if !HAS_GRANT(&round.tally()) {
            self.undo(quorum);
            return None;
        }
        let is_won: Enough = |tally| tally.with_late_grants().acquired() == Some(Acquired::Won);
        cutoff
            .until(host.now() + self.grace, |waker| {
                // A node on which the acquire has expired sends no grant, but only a wake-up.
                let only_woke = inbox.woken_by(waker) & round.tally().with_late_grants().no;
                round.has(is_won, waker) || (host.now() >= self.expires && !only_woke.is_empty())
            })
            .await;
        let mut votes = round.votes();
        votes.tally = votes.tally.with_late_grants();
        self.acquire.finish(quorum, cutoff, votes).await.ok()
    }

    pub(super) fn undo(self, quorum: &Quorum) {
        let tally = self.acquire.round.tally();
        self.acquire.undo(quorum, tally.no - tally.parked);
    }
}
