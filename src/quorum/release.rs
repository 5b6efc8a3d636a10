//! Giving a lock up.

use std::sync::Arc;
use std::time::Duration;

use super::Quorum;
use super::tally::Standing;
use crate::clock::Moment;
use crate::error::Error;
use crate::node::{Claim, NodeSet, Op};

pub(crate) enum Released {
    Done,
    /// A majority did not have the key.
    Lost,
    /// Too few nodes answered. The others are told when they return.
    Unconfirmed(Error),
}

impl Quorum {
    /// Releases on every node that may have the key, and waits for a majority.
    pub(crate) fn release(&self, claim: &Arc<Claim>, not_before: Option<Moment>) -> Released {
        let round = self.round(Moment::NEVER, Duration::ZERO, 0);
        self.ask(self.end(claim), claim, Op::Release { not_before }, Some(&round));
        let votes = round.wait(|tally| tally.released().is_some(), Moment::now() + self.patience());
        match votes.tally.closed().released() {
            Some(Standing::Held) => Released::Done,
            Some(Standing::Lost) => Released::Lost,
            _ => {
                let what = format!(
                    "cannot release lock {}, which stays until its nodes return or it expires",
                    claim.target
                );
                Released::Unconfirmed(self.unavailable(&what, &votes))
            }
        }
    }

    /// Releases what is left of a lost lock. It does not wait.
    pub(crate) fn discard(&self, claim: &Arc<Claim>, not_before: Option<Moment>) {
        self.ask(self.end(claim), claim, Op::Release { not_before }, None);
    }

    /// Ends the claim, and returns the nodes that may have its key or its place.
    pub(super) fn end(&self, claim: &Claim) -> NodeSet {
        let reached = claim.end();
        if claim.place.is_some() { reached | self.up() } else { reached }
    }
}
