//! Asking for more time. The timer polls an extension, and a caller waits for one.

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
use crate::protocol::vote::tally::{Standing, Tally};

pub(super) enum Extended {
    /// The nodes keep the key until then. It counts only if the old validity has not ended.
    Until(Moment),
    /// With the reason of a forced release.
    Lost(Loss, String),
    /// The old validity stands, and another try may succeed.
    Unknown(Error),
}

/// An extend that is under way.
pub(super) struct Extension {
    claim: Arc<Claim>,
    round: Arc<Round>,
    new_validity: Moment,
    /// From then on, a majority is enough without word from the nodes that are still silent.
    impatient: Moment,
    deadline: Moment,
}

/// A lock that is known to be valid. Only such a lock may be taken again where a node has lost it.
#[derive(Clone, Copy)]
pub(super) struct Valid {
    pub(super) until: Moment,
    /// The guard's own lease. Any tombstone that a release of the guard leaves lasts as long.
    pub(super) lease: Duration,
}

fn is_decided(tally: &Tally) -> bool {
    tally.extended().is_some()
}

impl Extension {
    /// Asks every node for `length` from now.
    pub(super) fn start(
        quorum: &Quorum,
        claim: &Arc<Claim>,
        length: Duration,
        valid: Option<Valid>,
        note: Option<Arc<str>>,
    ) -> Extension {
        let start = quorum.host.now();
        let round = match valid {
            Some(_) => quorum.round_for_valid_lock(start, length),
            None => quorum.round(start, length),
        };
        let retakes_until = valid.map(|valid| valid.until.min(start + valid.lease / 2));
        quorum.ask(
            quorum.everyone(),
            claim,
            Op::Extend { lease: length, retakes_until, note },
            Some(&round),
        );
        let new_validity = quorum.settings.drift.valid_until(start, length);
        let valid_until = valid.map_or(new_validity, |valid| valid.until);
        Extension {
            claim: Arc::clone(claim),
            round,
            new_validity,
            impatient: start + valid_until.since(start) / 2,
            deadline: valid_until.min(start + quorum.settings.patience()),
        }
    }

    /// When to look again if the votes do not decide it sooner.
    pub(super) fn next_look(&self, now: Moment) -> Moment {
        let step = (self.deadline.since(now) / 4).max(Duration::from_millis(1));
        self.deadline.min(if now < self.impatient { self.impatient } else { now + step })
    }

    /// Has the vote that decides it wake `waker`. False if it is decided already.
    pub(super) fn wake_when_decided(&self, waker: &Waker) -> bool {
        !self.round.has(is_decided, waker)
    }

    /// The outcome, if there is one yet.
    pub(super) fn outcome(&self, quorum: &Quorum) -> Option<Extended> {
        let (votes, now) = (self.round.votes(), quorum.host.now());
        let standing = votes.tally.extended().or_else(|| {
            let is_final = |standing: &Standing| {
                now >= self.deadline || (*standing == Standing::Held && now >= self.impatient)
            };
            votes.tally.closed().extended().filter(is_final)
        });
        Some(match standing? {
            Standing::Held => Extended::Until(self.new_validity),
            Standing::Lost => match votes.ended {
                Some(Ending::Forced(reason)) => Extended::Lost(Loss::Forced, reason),
                Some(Ending::Released) => Extended::Lost(Loss::Released, String::new()),
                None => Extended::Lost(Loss::Gone, String::new()),
            },
            Standing::Unknown => {
                let what = format!("cannot confirm lock {}", self.claim.target);
                Extended::Unknown(quorum.unavailable(&what, quorum.causes(&votes)))
            }
        })
    }

    pub(super) async fn wait(&self, quorum: &Quorum) -> Extended {
        loop {
            self.round.wait(&*quorum.host, is_decided, self.next_look(quorum.host.now())).await;
            if let Some(outcome) = self.outcome(quorum) {
                return outcome;
            }
        }
    }

    /// Gives every node a moment to answer, and so to have answered all that it was sent before.
    pub(super) async fn wait_for_stragglers(&self, quorum: &Quorum) {
        self.round.wait(&*quorum.host, Tally::is_complete, quorum.host.now() + STRAGGLERS).await;
    }
}
