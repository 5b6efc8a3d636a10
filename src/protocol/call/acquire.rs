//! One round of a lock call: ask every node, and either win or give back what was granted.

use std::sync::Arc;
use std::time::Duration;

use super::miss::{Miss, Redo, shows_it_is_taken};
use super::queue::Queued;
use crate::format::target::{Mode, Target};
use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::quorum::{Quorum, STRAGGLERS};
use crate::protocol::time::{Awaited, until};
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::fencing::Token;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::{Enough, Round, Votes};
use crate::protocol::vote::tally::{Acquired, Tally};

/// The least that a split vote waits for the nodes that are still silent.
const LEAST_GRACE: Duration = Duration::from_millis(2);
/// The most, which leaves a waiter time to refresh its place.
const MOST_GRACE: Duration = Duration::from_secs(2);

/// What a caller asks for.
pub(crate) struct Bid<'a> {
    pub(crate) target: &'a Arc<Target>,
    pub(crate) lease: Duration,
    pub(crate) label: &'a str,
}

/// The error of a call that has been cancelled.
pub(crate) type Cancellation<'a> = &'a dyn Fn() -> Option<Error>;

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

/// A lock that was won.
pub(crate) struct Grant {
    pub(crate) claim: Arc<Claim>,
    pub(crate) token: u64,
    pub(crate) start: Moment,
    pub(crate) valid_until: Moment,
}

/// Tries for a lock without waiting for its holder. When it fails, it has taken nothing.
pub(super) async fn acquire(
    quorum: &Quorum,
    bid: &Bid<'_>,
    limits: Limits<'_>,
    queued: Option<&Queued<'_>>,
    cancellation: Cancellation<'_>,
) -> Result<Grant, Box<Miss>> {
    let host = &*quorum.host;
    let asker = Asker { quorum, deadline: limits.deadline, cancellation };
    asker.reach_majority(bid.target).await?;

    // A new id each round: nothing that is late for one round can touch the next.
    let id = host.new_id();
    // A majority on a count of holders would admit too many, so a permit is a majority on one slot.
    let slot = match (bid.target.mode, limits.slots) {
        (Mode::Permit(permits), []) => Some(id.as_u128() as u16 % permits),
        (Mode::Permit(_), free) => Some(free[usize::from(id.as_u128() as u16) % free.len()]),
        (Mode::Exclusive | Mode::Read, _) => None,
    };
    let value = quorum.settings.signature.value(slot, id, host.wall(), bid.label);
    let place = queued.map(|queued| Arc::clone(&queued.place));
    let claim = Arc::new(Claim::new(id, Arc::clone(bid.target), value, place));

    let start = host.now();
    let valid_until = quorum.settings.drift.valid_until(start, bid.lease);
    let deadline = valid_until.min(start + quorum.settings.patience());
    let proposal = quorum.proposer.propose(quorum.nodes_time(start));
    let sums_shares = slot.is_some() && limits.is_unsure;
    let round = quorum.round(start, bid.lease);
    let op = Op::Acquire { lease: bid.lease, proposal, sums_shares };
    quorum.ask(quorum.everyone(), &claim, op, Some(&round));

    let is_won =
        |votes: &Votes| votes.tally.acquired() == Some(Acquired::Won) && host.now() < valid_until;
    let votes = asker.verdict(&round, start, deadline, limits, queued).await;
    let (refused, mut redo) = (votes.tally.no, None);
    let votes = match is_won(&votes).then(|| votes.readings.token(&votes.tally, proposal)) {
        Some(Token::Safe(token)) => return Ok(Grant { claim, token, start, valid_until }),
        Some(Token::Unrecorded(token, voters)) => {
            quorum.proposer.observe(token);
            let round = quorum.round(start, bid.lease);
            quorum.ask(voters, &claim, Op::Record { token }, Some(&round));
            let deadline = valid_until.min(host.now() + quorum.settings.patience());
            let votes = asker.wait(&round, Tally::is_decided, deadline).await;
            if is_won(&votes) {
                return Ok(Grant { claim, token, start, valid_until });
            }
            // One of these few may just have failed, while the others still make a majority.
            redo = Some(Redo::Now);
            votes
        }
        None => votes,
    };

    let (undo, nodes) = match queued {
        Some(_) => (Op::StepBack, claim.end() | quorum.up()),
        None => (Op::UNDO, claim.end()),
    };
    quorum.ask(nodes - refused, &claim, undo, None);
    let miss = Miss::new(quorum, bid.target, bid.lease, start, &votes);
    Err(Box::new(Miss { redo: redo.unwrap_or(miss.redo), ..miss }))
}

/// Waits for votes, but not past the call's deadline or its cancellation.
pub(crate) struct Asker<'a> {
    pub(crate) quorum: &'a Quorum,
    pub(crate) deadline: Moment,
    pub(crate) cancellation: Cancellation<'a>,
}

impl Asker<'_> {
    /// Probes the nodes that are not ready, if a majority needs them. No lease runs meanwhile.
    pub(crate) async fn reach_majority(&self, target: &Target) -> Result<(), Error> {
        let (quorum, now) = (self.quorum, self.quorum.host.now());
        if quorum.is_majority(quorum.ready(now).len()) {
            return Ok(());
        }
        let round = quorum.probe();
        let is_decided: Enough = |tally| tally.reached().is_some();
        let votes = self.wait(&round, is_decided, now + quorum.settings.patience()).await;
        if votes.tally.reached() == Some(true) {
            return Ok(());
        }
        let votes = self.wait(&round, Tally::is_complete, quorum.host.now() + STRAGGLERS).await;
        Err(quorum.unavailable(&format!("cannot lock {target}"), quorum.causes(&votes)))
    }

    /// The votes on an acquire that began at `start`, once more of them are not worth the wait.
    async fn verdict(
        &self,
        round: &Round,
        start: Moment,
        deadline: Moment,
        limits: Limits<'_>,
        queued: Option<&Queued<'_>>,
    ) -> Votes {
        let host = &*self.quorum.host;
        let votes =
            self.wait(round, |tally| tally.is_decided() || tally.is_split(), deadline).await;
        let enough: Enough = match votes.tally.acquired() {
            Some(Acquired::Unavailable) => {
                return self.wait(round, Tally::is_complete, host.now() + STRAGGLERS).await;
            }
            Some(Acquired::Busy) if limits.is_unsure && !shows_it_is_taken(&votes) => {
                Tally::is_complete
            }
            None if votes.tally.is_split() => Tally::is_decided,
            _ => return votes,
        };
        // The grants of a split vote are in everyone's way, so it waits only a moment for a silent node.
        let (now, grace) = (host.now(), host.now().since(start).clamp(LEAST_GRACE, MOST_GRACE));
        let votes = self.wait(round, enough, deadline.min(now + grace)).await;
        if votes.tally.is_decided() {
            return votes;
        }
        // It waits longer each time, unless a node that refused says that our turn has come, or what
        // was in our way there expires.
        let expires = votes.refusals.iter().map(|refusal| refusal.look_again).min();
        let end = now + MOST_GRACE.min(grace * limits.patience).min(expires.unwrap_or(MOST_GRACE));
        until(host, end.min(deadline).min(self.deadline), Awaited::Reply, |waker| {
            let rung_by = queued.map(|queued| queued.bell.rung_by(waker)).unwrap_or_default();
            round.has(enough, waker)
                || !(rung_by & round.votes().tally.no).is_empty()
                || (self.cancellation)().is_some()
        })
        .await;
        round.votes()
    }

    async fn wait(&self, round: &Round, enough: Enough, deadline: Moment) -> Votes {
        until(&*self.quorum.host, deadline.min(self.deadline), Awaited::Reply, |waker| {
            round.has(enough, waker) || (self.cancellation)().is_some()
        })
        .await;
        round.votes()
    }
}
