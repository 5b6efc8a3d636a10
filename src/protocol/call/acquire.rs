//! One acquire: it goes to every node, and then either wins or is undone.

use std::sync::Arc;
use std::time::Duration;

use super::failed_round::{FailedRound, QuickRetry};
use super::objections;
use super::permits::slots;
use super::waiting::inbox::{Inbox, WakeUps};
use super::waiting::split;
use crate::format::target::{Mode, Target};
use crate::moment::Moment;
use crate::protocol::cutoff::{Cancellation, Cutoff};
use crate::protocol::lease::terms::Terms;
use crate::protocol::quorum::{Quorum, STRAGGLERS};
use crate::protocol::vote::claim::{Claim, Place};
use crate::protocol::vote::fencing::Token;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::{Round, Votes};
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::{Acquired, Tally};

/// What one lock call asks for. It is the same in all of the call's rounds.
pub(crate) struct LockCall<'a> {
    pub(crate) quorum: &'a Quorum,
    pub(crate) target: &'a Arc<Target>,
    pub(crate) terms: &'a Terms,
    pub(crate) label: &'a str,
    pub(crate) cancellation: Cancellation<'a>,
}

/// What a call has learnt from its earlier rounds. A free mutex needs none of it.
#[derive(Clone, Copy)]
pub(super) struct Hints<'a> {
    /// Whether the refusals so far may come from a split vote, and not from a holder.
    pub(super) may_be_split: bool,
    /// A split vote waits for the silent nodes this many times as long as it has taken so far.
    pub(super) grace_factor: u32,
    /// The slots of a semaphore that looked free.
    pub(super) free_slots: &'a [u16],
}

/// An acquire that has been posted to the nodes.
pub(super) struct Acquire {
    claim: Arc<Claim>,
    pub(super) round: Arc<Round>,
    lease: Duration,
    /// The fencing token that the nodes are asked to store.
    proposal: u64,
    pub(super) start: Moment,
    valid_until: Moment,
}

/// A lock that a majority has granted, with a fencing token that is safe to use.
pub(crate) struct Win {
    pub(crate) claim: Arc<Claim>,
    pub(crate) token: u64,
    pub(crate) start: Moment,
    pub(crate) valid_until: Moment,
}

/// Makes the claim for one round. Its id is new, so that no late request of an earlier round can
/// touch its key.
pub(super) fn new_claim(
    call: &LockCall<'_>,
    hints: Hints<'_>,
    place: Option<&Arc<Place>>,
    wake_ups: Option<WakeUps>,
) -> Arc<Claim> {
    let (quorum, host) = (call.quorum, &*call.quorum.host);
    let id = host.new_id();
    let slot = slots::choose(quorum, call.target, id, hints.free_slots, wake_ups);
    let value = quorum.settings.signature.value(slot, id, host.wall(), call.label);
    Arc::new(Claim::new(id, Arc::clone(call.target), value, place.cloned()))
}

impl Acquire {
    /// Asks every node for the key. With `park`, a node that refuses may keep the acquire for that
    /// long, and tells the inbox if it grants it after all.
    pub(super) fn post(
        call: &LockCall<'_>,
        claim: Arc<Claim>,
        hints: Hints<'_>,
        park: Option<(Duration, &Inbox)>,
    ) -> Acquire {
        let (quorum, host, lease) = (call.quorum, &*call.quorum.host, call.terms.lease);
        // The clock is read before any node is asked, so the guard ends before any key does.
        let start = host.now();
        let valid_until = quorum.settings.drift.valid_until(start, lease);
        let proposal = quorum.proposer.propose(quorum.nodes_time(start));
        let round = quorum.round(start, lease);
        if let Some((span, inbox)) = park {
            inbox.expect_grants(claim.id, &round, start + span / 2);
        }
        let sums_shares = matches!(call.target.mode, Mode::Permit(_)) && hints.may_be_split;
        let op = Op::Acquire { lease, proposal, sums_shares, park: park.map(|(span, _)| span) };
        quorum.ask(quorum.everyone(), &claim, op, Some(&round));
        Acquire { claim, round, lease, proposal, start, valid_until }
    }

    /// Waits for the votes, until more of them are not worth the wait.
    pub(super) async fn votes(
        &self,
        quorum: &Quorum,
        cutoff: Cutoff<'_>,
        hints: Hints<'_>,
        inbox: Option<&Inbox>,
    ) -> Votes {
        let (round, start) = (&*self.round, self.start);
        let deadline = self.valid_until.min(start + quorum.settings.longest_answer());
        let mut votes = cutoff
            .votes(round, |tally| tally.is_decided() || tally.is_refused_so_far(), deadline)
            .await;
        if votes.tally.acquired() == Some(Acquired::Unavailable) {
            // The slower nodes get a moment, so that the error can say what is wrong with each.
            votes = cutoff.votes(round, Tally::is_complete, quorum.host.now() + STRAGGLERS).await;
        } else if let Some(enough) = split::votes_to_wait_for(&votes, hints.may_be_split) {
            let (span, factor) = (start..deadline, hints.grace_factor);
            votes = split::wait_for_more(quorum, cutoff, round, enough, span, factor, inbox).await;
        }
        if votes.tally.acquired() == Some(Acquired::Won) && !votes.tally.is_complete() {
            // This wait leaves the holder half of its lease at least.
            let span = start..start + self.lease / 2;
            votes = objections::wait_after_win(quorum, cutoff, round, span).await;
        }
        votes
    }

    /// Returns the win, if these votes have won in time. Otherwise it undoes the acquire.
    pub(super) async fn finish(
        self,
        quorum: &Quorum,
        cutoff: Cutoff<'_>,
        mut votes: Votes,
    ) -> Result<Win, Box<FailedRound>> {
        let refused = votes.tally.no - votes.tally.parked;
        let had_won = self.is_won(quorum, &votes);
        if had_won {
            match votes.stored_tokens.token(&votes.tally, self.proposal) {
                Token::Safe(token) => return Ok(self.win(quorum, token)),
                Token::NotYetStored(token, voters) => {
                    votes = self.store_token(quorum, cutoff, token, voters).await;
                    if self.is_won(quorum, &votes) {
                        return Ok(self.win(quorum, token));
                    }
                }
            }
        }
        self.undo(quorum, refused);
        let mut failure = self.failure(quorum, &votes);
        if had_won {
            // Only the first majority was asked to store the token. One of its nodes may just have
            // failed, while all the nodes together still have a majority.
            failure.quick_retry = QuickRetry::AfterNodeFailure;
        }
        Err(Box::new(failure))
    }

    fn is_won(&self, quorum: &Quorum, votes: &Votes) -> bool {
        votes.tally.acquired() == Some(Acquired::Won)
            && votes.objection().is_none()
            && quorum.host.now() < self.valid_until
    }

    /// Has `voters` store the token in a second round, because they stored different ones at first.
    async fn store_token(
        &self,
        quorum: &Quorum,
        cutoff: Cutoff<'_>,
        token: u64,
        voters: NodeSet,
    ) -> Votes {
        quorum.proposer.observe(token);
        let round = quorum.round(self.start, self.lease);
        quorum.ask(voters, &self.claim, Op::StoreToken { token }, Some(&round));
        let deadline = (quorum.host.now() + quorum.settings.longest_answer()).min(self.valid_until);
        cutoff.votes(&round, Tally::is_decided, deadline).await
    }

    fn win(self, quorum: &Quorum, token: u64) -> Win {
        if token != self.proposal {
            quorum.proposer.observe(token);
        }
        Win { claim: self.claim, token, start: self.start, valid_until: self.valid_until }
    }

    /// Gives the key back on every node that may have it, which includes those that are silent. A
    /// node that has `refused` without parking the acquire has nothing to give back.
    pub(super) fn undo(&self, quorum: &Quorum, refused: NodeSet) {
        let with_place = if self.claim.place.is_some() { quorum.up() } else { NodeSet::default() };
        quorum.ask((self.claim.end() | with_place) - refused, &self.claim, Op::Undo, None);
    }

    pub(super) fn failure(&self, quorum: &Quorum, votes: &Votes) -> FailedRound {
        FailedRound::new(quorum, &self.claim.target, self.lease, self.start, votes)
    }
}
