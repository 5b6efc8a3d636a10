//! Asking for more time. The timer polls an extension, and a caller waits for one.

use std::sync::Arc;
use std::time::Duration;

use super::round::Round;
use super::tally::{Standing, Tally};
use super::{Quorum, STRAGGLERS};
use crate::clock::Moment;
use crate::error::{Error, Loss};
use crate::node::{Claim, NodeSet, Op};

pub(crate) enum Extended {
    /// The nodes keep the key until then. It counts only if the old validity has not ended.
    Until(Moment),
    Lost(Loss),
    /// The old validity stands, and another try may succeed.
    Unknown(Error),
}

/// An extend that is under way.
pub(crate) struct Extension {
    claim: Arc<Claim>,
    round: Arc<Round>,
    new_validity: Moment,
    /// From then on, a majority is enough without word from the nodes that are still silent.
    impatient: Moment,
    deadline: Moment,
}

fn is_decided(tally: &Tally) -> bool {
    tally.extended().is_some()
}

impl Quorum {
    /// Asks every node for `lease` from now. A lane calls `on_decided` when the votes are in.
    ///
    /// Only a lock that is known to be valid, as it is until `valid_until`, may be taken again.
    pub(crate) fn extend(
        &self,
        claim: &Arc<Claim>,
        lease: Duration,
        valid_until: Option<Moment>,
        on_decided: Option<Box<dyn FnOnce() + Send>>,
    ) -> Extension {
        let start = Moment::now();
        let round = self.round(start, lease, 0);
        if let Some(callback) = on_decided {
            round.notify(is_decided, callback);
        }
        self.ask(
            self.everyone(),
            claim,
            Op::Extend { lease, retakes: valid_until.is_some() },
            Some(&round),
        );
        let new_validity = self.drift.valid_until(start, lease);
        let valid_until = valid_until.unwrap_or(new_validity);
        Extension {
            claim: Arc::clone(claim),
            round,
            new_validity,
            impatient: start + valid_until.since(start) / 2,
            deadline: valid_until.min(start + self.patience()),
        }
    }
}

impl Extension {
    /// When to poll again if the votes do not decide it sooner.
    pub(crate) fn next_look(&self) -> Moment {
        let now = Moment::now();
        let step = (self.deadline.since(now) / 4).max(Duration::from_millis(1));
        self.deadline.min(if now < self.impatient { self.impatient } else { now + step })
    }

    /// The outcome, if there is one yet.
    pub(crate) fn poll(&self, quorum: &Quorum) -> Option<Extended> {
        let votes = self.round.votes();
        let standing = votes.tally.extended().or_else(|| {
            let so_far = votes.tally.closed().extended();
            so_far.filter(|standing| {
                self.deadline.has_passed()
                    || (*standing == Standing::Held && self.impatient.has_passed())
            })
        });
        Some(match standing? {
            Standing::Held => Extended::Until(self.new_validity),
            Standing::Lost if votes.is_revoked => Extended::Lost(Loss::Revoked),
            Standing::Lost => Extended::Lost(Loss::Gone),
            Standing::Unknown => Extended::Unknown(
                quorum.unavailable(&format!("cannot confirm lock {}", self.claim.target), &votes),
            ),
        })
    }

    /// The nodes that have answered, after a moment for the slower ones. All that they were sent before has run.
    pub(crate) fn answered(&self) -> NodeSet {
        let tally = self.round.wait(Tally::is_complete, Moment::now() + STRAGGLERS).tally;
        tally.yes | tally.no
    }

    pub(crate) fn wait(&self, quorum: &Quorum) -> Extended {
        loop {
            self.round.wait(is_decided, self.next_look());
            if let Some(outcome) = self.poll(quorum) {
                return outcome;
            }
        }
    }
}
