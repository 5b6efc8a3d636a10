//! One attempt at a lock.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use uuid::Uuid;

use super::fencing::Token;
use super::round::{Enough, Round, Votes};
use super::tally::{Acquired, Tally};
use super::{Quorum, STRAGGLERS};
use crate::clock::{self, Moment};
use crate::error::Error;
use crate::holder::Holder;
use crate::keys::LockKey;
use crate::node::{Claim, NodeErrorKind, NodeSet, Op};

/// The most rounds in one attempt.
const ROUNDS: u32 = 4;

/// What a caller asks for.
pub(crate) struct Bid<'a> {
    pub(crate) key: &'a Arc<LockKey>,
    pub(crate) lease: Duration,
    pub(crate) label: &'a str,
}

/// When the caller stops caring about an attempt.
pub(crate) struct Limit<'a> {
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

/// A round that was not won.
struct Miss {
    error: Error,
    /// If the round says nothing about whether the lock is free: the pause before another.
    redo_after: Option<Duration>,
    /// The nodes that are known to have taken nothing.
    refused: NodeSet,
}

impl Limit<'_> {
    fn wait(&self, round: &Round, enough: Enough, deadline: Moment) -> Votes {
        round.wait_unless(enough, deadline.min(self.deadline), self.is_cancelled)
    }

    fn wait_for_stragglers(&self, round: &Round) -> Votes {
        self.wait(round, Tally::is_complete, Moment::now() + STRAGGLERS)
    }
}

impl Quorum {
    /// Tries for a lock without waiting for its holder. When it fails, it has taken nothing.
    pub(crate) fn acquire(&self, bid: &Bid<'_>, limit: &Limit<'_>) -> Result<Grant, Error> {
        let mut rounds = 0;
        loop {
            self.reach_majority(bid, limit)?;
            // A new identity each round: nothing that is late for one round can touch the next.
            let (id, now) = (Uuid::new_v4(), clock::wall());
            let claim = Arc::new(Claim::new(
                id,
                Arc::clone(bid.key),
                self.signature.value(id, now, bid.label),
            ));
            let miss = match self.vote(&claim, bid, self.proposer.propose(now), limit) {
                Ok(grant) => return Ok(grant),
                Err(miss) => miss,
            };
            self.ask(claim.end() - miss.refused, &claim, Op::Release { not_before: None }, None);
            rounds += 1;
            match miss.redo_after.map(|pause| pause * rounds) {
                Some(pause)
                    if rounds < ROUNDS
                        && pause < limit.deadline.left()
                        && !(limit.is_cancelled)() =>
                {
                    thread::sleep(pause);
                }
                _ => return Err(miss.error),
            }
        }
    }

    /// Probes the nodes that are not up, if a majority needs them. No lease runs meanwhile.
    fn reach_majority(&self, bid: &Bid<'_>, limit: &Limit<'_>) -> Result<(), Error> {
        if self.has_majority_up() {
            return Ok(());
        }
        let round = self.probe();
        let deadline = Moment::now() + self.settings.connect_timeout;
        match limit.wait(&round, |tally| tally.reached().is_some(), deadline).tally.reached() {
            Some(true) => Ok(()),
            _ => Err(self.unavailable(&cannot_lock(bid), &limit.wait_for_stragglers(&round))),
        }
    }

    fn vote(
        &self,
        claim: &Arc<Claim>,
        bid: &Bid<'_>,
        proposal: u64,
        limit: &Limit<'_>,
    ) -> Result<Grant, Miss> {
        let start = Moment::now();
        let valid_until = self.drift.valid_until(start, bid.lease);
        let poll = |nodes, op| {
            let round = self.round(start, bid.lease, proposal);
            self.ask(nodes, claim, op, Some(&round));
            let deadline = valid_until.min(Moment::now() + self.patience());
            let votes = limit.wait(&round, |tally| tally.acquired().is_some(), deadline);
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
                    .map_err(|miss| Miss { redo_after: Some(Duration::ZERO), ..miss })?;
                token
            }
        };
        Ok(Grant { claim: Arc::clone(claim), token, start, valid_until })
    }

    fn miss(&self, bid: &Bid<'_>, votes: &Votes, start: Moment) -> Miss {
        let tally = votes.tally.closed();
        let share = |value| votes.refusals.iter().filter(|other| other.value == value).count();
        let commonest = votes.refusals.iter().max_by_key(|refusal| share(refusal.value.as_slice()));
        let was_disconnected =
            !votes.nodes_where(|fault| fault.kind == NodeErrorKind::Disconnected).is_empty();
        let mut redo_after =
            (was_disconnected && tally.can_spare(tally.no)).then_some(Duration::ZERO);

        let error = match commonest {
            Some(refusal) if tally.acquired() == Some(Acquired::Busy) => {
                // Contenders may have split the nodes between them, so that nobody has the lock.
                if !tally.is_majority(NodeSet::first(share(&refusal.value))) {
                    let round_trip =
                        Moment::now().since(start).clamp(Duration::from_millis(1), STRAGGLERS / 4);
                    redo_after = Some(round_trip.mul_f64(4.0 * fastrand::f64()));
                }
                let holder = Holder::new(&refusal.key_type, &refusal.value, refusal.expires_in);
                Error::busy(bid.key.name(), holder, self.node_errors(votes.faults.iter().cloned()))
            }
            _ if self.drift.valid_until(start, bid.lease).has_passed() => {
                let what = format!(
                    "{}: the nodes took longer than its lease of {:?}",
                    cannot_lock(bid),
                    bid.lease
                );
                Error::unavailable(what, self.causes(votes), false)
            }
            _ => self.unavailable(&cannot_lock(bid), votes),
        };
        Miss { error, redo_after, refused: tally.no }
    }
}

fn cannot_lock(bid: &Bid<'_>) -> String {
    format!("cannot lock \"{}\"", bid.key.name())
}
