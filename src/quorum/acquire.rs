//! One attempt at a lock.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use uuid::Uuid;

use super::fencing::Token;
use super::miss::{Denied, Miss, Redo};
use super::queue::Queued;
use super::round::{Enough, Round, Votes};
use super::tally::{Acquired, Tally};
use super::{Quorum, STRAGGLERS};
use crate::clock::{self, Moment};
use crate::node::{Claim, Op};
use crate::target::{Mode, Target};

/// How often one attempt makes another round after a closed connection or a split vote.
const REDOS: u32 = 3;
/// How many slots of a semaphore one attempt tries, while it sees free ones.
const SLOT_TRIES: usize = 32;
/// How soon a round notices that its call was cancelled.
const CANCEL_CHECK: Duration = Duration::from_millis(100);
/// How soon a split vote notices that it should yield.
const YIELD_CHECK: Duration = Duration::from_millis(2);

/// What a caller asks for.
pub(crate) struct Bid<'a> {
    pub(crate) target: &'a Arc<Target>,
    pub(crate) lease: Duration,
    pub(crate) label: &'a str,
}

/// Where an attempt stands in its call.
#[derive(Clone, Copy)]
pub(crate) enum Turn<'a> {
    /// The caller will not wait.
    Only,
    /// The caller will queue if it is refused.
    First,
    Queued(&'a Queued<'a>),
}

/// When the caller stops caring about an attempt.
pub(crate) struct Limit<'a> {
    pub(crate) turn: Turn<'a>,
    pub(crate) deadline: Moment,
    pub(crate) is_cancelled: &'a dyn Fn() -> bool,
}

/// A lock that was won.
pub(crate) struct Grant {
    pub(crate) claim: Arc<Claim>,
    pub(crate) token: u64,
    pub(crate) start: Moment,
    pub(crate) valid_until: Moment,
}

/// Whether a majority has answered, and some of it refused.
fn is_split(tally: &Tally) -> bool {
    tally.closed().acquired() == Some(Acquired::Busy)
}

impl Limit<'_> {
    fn wait(&self, round: &Round, enough: Enough, deadline: Moment) -> Votes {
        round.wait_unless(enough, deadline.min(self.deadline), CANCEL_CHECK, |_| {
            (self.is_cancelled)()
        })
    }

    fn wait_for_verdict(&self, round: &Round, deadline: Moment) -> Votes {
        let is_decided: Enough = |tally| tally.acquired().is_some();
        let votes =
            self.wait(round, |tally| tally.acquired().is_some() || is_split(tally), deadline);
        if is_decided(&votes.tally) || !is_split(&votes.tally) {
            return votes;
        }
        round.wait_unless(is_decided, deadline.min(self.deadline), YIELD_CHECK, |votes| {
            (self.is_cancelled)() || self.yields(votes)
        })
    }

    fn wait_for_stragglers(&self, round: &Round) -> Votes {
        self.wait(round, Tally::is_complete, Moment::now() + STRAGGLERS)
    }

    /// Whether to give up a split vote that a silent node would decide. Its grants are in everyone's way meanwhile.
    fn yields(&self, votes: &Votes) -> bool {
        match self.turn {
            Turn::Only => false,
            Turn::First => true,
            Turn::Queued(queued) => {
                !(queued.bell.rung_by() & votes.tally.no).is_empty()
                    || votes.refusals.iter().any(|refusal| refusal.rank > 0)
            }
        }
    }
}

impl Quorum {
    /// Tries for a lock without waiting for its holder. When it fails, it has taken nothing.
    pub(crate) fn acquire(&self, bid: &Bid<'_>, limit: &Limit<'_>) -> Result<Grant, Denied> {
        // A majority on a count of holders would admit too many, so a permit is a majority on one slot.
        let mut slots = match bid.target.mode {
            Mode::Permit(permits) => vec![fastrand::u16(..permits)],
            Mode::Exclusive | Mode::Read => Vec::new(),
        };
        let place = match limit.turn {
            Turn::Queued(queued) => Some(&queued.place),
            Turn::Only | Turn::First => None,
        };
        let mut redos = 0;
        loop {
            self.reach_majority(bid, limit)?;
            // A new identity each round: nothing that is late for one round can touch the next.
            let (id, now) = (Uuid::new_v4(), clock::wall());
            let value = self.signature.value(slots.last().copied(), id, now, bid.label);
            let claim = Arc::new(Claim::new(id, Arc::clone(bid.target), value, place.cloned()));
            let miss = match self.vote(&claim, bid, self.proposer.propose(now), limit) {
                Ok(grant) => return Ok(grant),
                Err(miss) => miss,
            };
            let undo =
                if place.is_some() { Op::StepBack } else { Op::Release { not_before: None } };
            self.ask(self.end(&claim) - miss.refused, &claim, undo, None);

            let pause = match miss.redo {
                Redo::Slots(free) if slots.len() < SLOT_TRIES => {
                    slots.extend(fastrand::choice(free));
                    Duration::ZERO
                }
                Redo::Now if redos < REDOS => {
                    redos += 1;
                    Duration::ZERO
                }
                // A queue settles a split vote, and a caller that will not queue needs luck.
                Redo::Split(round_trip) if redos < REDOS && matches!(limit.turn, Turn::Only) => {
                    redos += 1;
                    (round_trip * 4 * redos).mul_f64(fastrand::f64())
                }
                _ => return Err(miss.denied),
            };
            if limit.deadline.has_passed() || (limit.is_cancelled)() {
                return Err(miss.denied);
            }
            thread::sleep(pause);
        }
    }

    /// Probes the nodes that are not up, if a majority needs them. No lease runs meanwhile.
    pub(crate) fn reach_majority(&self, bid: &Bid<'_>, limit: &Limit<'_>) -> Result<(), Denied> {
        if self.has_majority_up() {
            return Ok(());
        }
        let round = self.probe();
        let deadline = Moment::now() + self.settings.connect_timeout;
        match limit.wait(&round, |tally| tally.reached().is_some(), deadline).tally.reached() {
            Some(true) => Ok(()),
            _ => Err(self
                .unavailable(
                    &format!("cannot lock {}", bid.target),
                    &limit.wait_for_stragglers(&round),
                )
                .into()),
        }
    }

    fn vote(
        &self,
        claim: &Arc<Claim>,
        bid: &Bid<'_>,
        proposal: u64,
        limit: &Limit<'_>,
    ) -> Result<Grant, Box<Miss>> {
        let start = Moment::now();
        let valid_until = self.drift.valid_until(start, bid.lease);
        let poll = |nodes, op| {
            let round = self.round(start, bid.lease, proposal);
            self.ask(nodes, claim, op, Some(&round));
            let deadline = valid_until.min(Moment::now() + self.patience());
            let votes = limit.wait_for_verdict(&round, deadline);
            match votes.tally.acquired() {
                Some(Acquired::Won) if !valid_until.has_passed() => Ok(votes),
                Some(Acquired::Unavailable) => {
                    Err(self.miss(bid, &limit.wait_for_stragglers(&round), start))
                }
                _ => Err(self.miss(bid, &votes, start)),
            }
        };

        let votes = poll(self.everyone(), Op::Acquire { lease: bid.lease, proposal })?;
        let token = match votes.readings.token(&votes.tally) {
            Token::Safe(token) => token,
            Token::Unrecorded(token, voters) => {
                self.proposer.observe(token);
                // One of these few may just have failed, while the others still make a majority.
                poll(voters, Op::Record { token })
                    .map_err(|miss| Box::new(Miss { redo: Redo::Now, ..*miss }))?;
                token
            }
        };
        Ok(Grant { claim: Arc::clone(claim), token, start, valid_until })
    }
}
