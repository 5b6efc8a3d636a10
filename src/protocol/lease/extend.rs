//! Asking the nodes for more time. The timer polls an extension, and a caller waits for one.
//!
//! An extend is never undone, because the guard still counts on each node's earlier grant. A node
//! that lacks the key takes it again, so a lock that was won on a bare majority spreads to the
//! rest.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::format::remarks::Ending;
use crate::moment::Moment;
use crate::protocol::error::{Error, Loss};
use crate::protocol::quorum::{Quorum, STRAGGLERS};
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::Round;
use crate::protocol::vote::tally::{Ownership, Tally};

/// The outcome of an extend.
pub(super) enum Extended {
    /// The guard is valid until this moment, provided that it has not expired meanwhile.
    Until(Moment),
    /// A majority lacked the key. The text is the reason of a forced release, if there was one.
    Lost(Loss, String),
    /// Too few nodes answered. The old validity stands, and another try may succeed.
    Unknown(Error),
}

/// An extend that is under way.
pub(super) struct Extension {
    claim: Arc<Claim>,
    round: Arc<Round>,
    new_valid_until: Moment,
    /// A silent node could still show that a majority had lost the key. From this moment on, which
    /// is halfway to the end of validity, a majority's yes is enough without it.
    impatient_at: Moment,
    deadline: Moment,
}

/// The proof that a lock is valid. Only such a lock may be taken again on a node that lacks it.
#[derive(Clone, Copy)]
pub(super) struct ValidLock {
    pub(super) until: Moment,
    /// The guard's own lease. A tombstone that its release leaves lasts at least as long.
    pub(super) lease: Duration,
}

fn is_decided(tally: &Tally) -> bool {
    tally.extended().is_some()
}

impl Extension {
    /// Asks every node to keep the key for `length` from now. `valid` is `None` for a lock that is
    /// being resumed from a guard string, and so is not yet known to be valid.
    pub(super) fn start(
        quorum: &Quorum,
        claim: &Arc<Claim>,
        length: Duration,
        valid: Option<ValidLock>,
        note: Option<Arc<str>>,
    ) -> Extension {
        let start = quorum.host.now();
        let round = match valid {
            Some(_) => quorum.round_for_valid_lock(start, length),
            None => quorum.round(start, length),
        };
        // A node may take the key again for half a lease at most. A tombstone lasts a whole lease,
        // so a late extend cannot undo a release.
        let retakes_until = valid.map(|valid| valid.until.min(start + valid.lease / 2));
        quorum.ask(
            quorum.everyone(),
            claim,
            Op::Extend { lease: length, retakes_until, note },
            Some(&round),
        );
        let new_valid_until = quorum.settings.drift.valid_until(start, length);
        let valid_until = valid.map_or(new_valid_until, |valid| valid.until);
        Extension {
            claim: Arc::clone(claim),
            round,
            new_valid_until,
            impatient_at: start + valid_until.since(start) / 2,
            deadline: valid_until.min(start + quorum.settings.longest_answer()),
        }
    }

    /// Says when to check the outcome again, if no vote decides it sooner.
    pub(super) fn next_check(&self, now: Moment) -> Moment {
        let step = (self.deadline.since(now) / 4).max(Duration::from_millis(1));
        self.deadline.min(if now < self.impatient_at { self.impatient_at } else { now + step })
    }

    /// Has the vote that decides it wake `waker`. Returns false if it is decided already.
    pub(super) fn wake_when_decided(&self, waker: &Waker) -> bool {
        !self.round.has(is_decided, waker)
    }

    /// Returns the outcome, once the votes or the time have decided it.
    pub(super) fn outcome(&self, quorum: &Quorum) -> Option<Extended> {
        let (votes, now) = (self.round.votes(), quorum.host.now());
        let so_far = votes.tally.without_more_votes().extended();
        let ownership = match votes.tally.extended() {
            Some(certain) => certain,
            None if now >= self.deadline => so_far?,
            None if now >= self.impatient_at && so_far == Some(Ownership::Confirmed) => {
                Ownership::Confirmed
            }
            None => return None,
        };
        Some(match ownership {
            Ownership::Confirmed => Extended::Until(self.new_valid_until),
            Ownership::Lost => match votes.ended {
                Some(Ending::Forced(reason)) => Extended::Lost(Loss::Forced, reason),
                Some(Ending::Released) => Extended::Lost(Loss::Released, String::new()),
                None => Extended::Lost(Loss::Gone, String::new()),
            },
            Ownership::Unknown => {
                let what = format!("cannot confirm lock {}", self.claim.target);
                Extended::Unknown(quorum.unavailable(&what, quorum.causes(&votes)))
            }
        })
    }

    pub(super) async fn wait(&self, quorum: &Quorum) -> Extended {
        loop {
            self.round.wait(&*quorum.host, is_decided, self.next_check(quorum.host.now())).await;
            if let Some(outcome) = self.outcome(quorum) {
                return outcome;
            }
        }
    }

    /// Gives every node a moment to answer. One that does has also answered all that came before.
    pub(super) async fn wait_for_stragglers(&self, quorum: &Quorum) {
        self.round.wait(&*quorum.host, Tally::is_complete, quorum.host.now() + STRAGGLERS).await;
    }
}
