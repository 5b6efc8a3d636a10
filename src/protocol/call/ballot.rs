//! One acquire, from when it is sent until it has become a grant or has been undone.

use std::sync::Arc;
use std::time::Duration;

use super::asker::Asker;
use super::miss::{Miss, Redo};
use crate::format::target::{Mode, Target};
use crate::moment::Moment;
use crate::protocol::lease::terms::Terms;
use crate::protocol::node::bell::Bell;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::claim::{Claim, Place};
use crate::protocol::vote::fencing::Token;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::{Round, Votes};
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::{Acquired, Tally};

/// What a caller asks for.
pub(crate) struct Bid<'a> {
    pub(crate) target: &'a Arc<Target>,
    pub(crate) terms: &'a Terms,
    pub(crate) label: &'a str,
}

/// How this round differs from the call's others.
pub(super) struct Form<'a> {
    pub(super) place: Option<&'a Arc<Place>>,
    /// The slots of a semaphore to choose from. None means any.
    pub(super) slots: &'a [u16],
    /// Whether the call has yet to see that the lock is really taken.
    pub(super) is_unsure: bool,
    /// How long a node that refuses may keep the acquire, and who hears if it runs.
    pub(super) park: Option<(Duration, &'a Bell)>,
}

pub(super) struct Ballot {
    claim: Arc<Claim>,
    pub(super) round: Arc<Round>,
    lease: Duration,
    proposal: u64,
    pub(super) start: Moment,
    pub(super) valid_until: Moment,
}

/// A lock that was won.
pub(crate) struct Grant {
    pub(crate) claim: Arc<Claim>,
    pub(crate) token: u64,
    pub(crate) start: Moment,
    pub(crate) valid_until: Moment,
}

impl Ballot {
    /// Asks every node.
    pub(super) fn post(quorum: &Quorum, bid: &Bid<'_>, form: Form<'_>) -> Ballot {
        let (host, lease) = (&*quorum.host, bid.terms.lease);
        // A new id each round: nothing that is late for one round can touch the next.
        let id = host.new_id();
        // A majority on a count of holders would admit too many, so a permit is a majority on one slot.
        let slot = match (bid.target.mode, form.slots) {
            (Mode::Permit(permits), []) => Some(id.as_u128() as u16 % permits),
            (Mode::Permit(permits), free) => {
                Some(free[usize::from(id.as_u128() as u16) % free.len()] % permits)
            }
            (Mode::Exclusive | Mode::Read, _) => None,
        };
        let value = quorum.settings.signature.value(slot, id, host.wall(), bid.label);
        let claim = Arc::new(Claim::new(id, Arc::clone(bid.target), value, form.place.cloned()));

        let start = host.now();
        let valid_until = quorum.settings.drift.valid_until(start, lease);
        let proposal = quorum.proposer.propose(quorum.nodes_time(start));
        let round = quorum.round(start, lease);
        form.park.inspect(|(span, bell)| bell.expect(id, &round, start + *span / 2));
        let (sums_shares, park) = (slot.is_some() && form.is_unsure, form.park.map(|park| park.0));
        let op = Op::Acquire { lease, proposal, sums_shares, park };
        quorum.ask(quorum.everyone(), &claim, op, Some(&round));
        Ballot { claim, round, lease, proposal, start, valid_until }
    }

    /// Makes a grant of these votes, or gives back all that it has got.
    pub(super) async fn close(self, asker: &Asker<'_>, votes: Votes) -> Result<Grant, Box<Miss>> {
        let (quorum, Ballot { start, valid_until, .. }) = (asker.quorum, &self);
        let is_won = |votes: &Votes| {
            votes.tally.acquired() == Some(Acquired::Won)
                && votes.dispute().is_none()
                && quorum.host.now() < *valid_until
        };
        let (refused, mut redo) = (votes.tally.no - votes.tally.parked, None);
        let token = is_won(&votes).then(|| votes.readings.token(&votes.tally, self.proposal));
        let votes = match token {
            Some(Token::Safe(token)) => return Ok(self.grant(quorum, token)),
            Some(Token::Unrecorded(token, voters)) => {
                quorum.proposer.observe(token);
                let round = quorum.round(*start, self.lease);
                quorum.ask(voters, &self.claim, Op::Record { token }, Some(&round));
                let deadline = (quorum.host.now() + quorum.settings.patience()).min(*valid_until);
                let votes = asker.wait(&round, Tally::is_decided, deadline).await;
                if is_won(&votes) {
                    return Ok(self.grant(quorum, token));
                }
                // One of these few may just have failed, while the others still make a majority.
                redo = Some(Redo::Now);
                votes
            }
            None => votes,
        };
        self.undo(quorum, refused);
        let miss = self.miss(quorum, &votes);
        Err(Box::new(Miss { redo: redo.unwrap_or(miss.redo), ..miss }))
    }

    fn grant(self, quorum: &Quorum, token: u64) -> Grant {
        if token != self.proposal {
            quorum.proposer.observe(token);
        }
        Grant { claim: self.claim, token, start: self.start, valid_until: self.valid_until }
    }

    pub(super) fn miss(&self, quorum: &Quorum, votes: &Votes) -> Miss {
        Miss::new(quorum, &self.claim.target, self.lease, self.start, votes)
    }

    /// A node that has `refused` for good has nothing to give back.
    pub(super) fn undo(&self, quorum: &Quorum, refused: NodeSet) {
        let placed = self.claim.place.as_ref().map(|_| quorum.up()).unwrap_or_default();
        quorum.ask((self.claim.end() | placed) - refused, &self.claim, Op::StepBack, None);
    }
}
