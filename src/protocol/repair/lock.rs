//! Repairing one name. A copy is an extend on its holder's behalf, so it heeds tombstones, takes
//! only what is free, and shortens nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::report::Ledger;
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::holder::Holder;
use crate::format::keys::LockKey;
use crate::format::remarks::Ending;
use crate::format::target::{Mode, Target};
use crate::moment::Moment;
use crate::protocol::look::inspect;
use crate::protocol::quorum::Quorum;
use crate::protocol::status::{holders, merged};
use crate::protocol::time::{join, pause};
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::set::NodeSet;

/// How often a name is read at most, and the pause for a passing grant or a release to end.
const READS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(50);
/// A key that ends this much before the others has missed an extend.
const SHORTER: Duration = Duration::from_secs(1);

/// One reading of a name.
struct Sight {
    asked: Moment,
    heard: Moment,
    answered: NodeSet,
    /// Those of them that have lost no data since the first reading.
    intact: NodeSet,
    /// Each holder's copies, by node.
    holders: BTreeMap<Uuid, Vec<(usize, Holder)>>,
}

/// A holder that had a majority at the first reading.
struct Patient {
    claim: Arc<Claim>,
    /// The nodes that had its key then, and until when each was sure to keep it.
    had: Vec<(usize, Moment)>,
    /// The nodes that were sent a copy, and those of them that took it.
    sent: NodeSet,
    treated: NodeSet,
    burial: Option<Burial>,
}

/// A tombstone that copies still lack. It would keep out the copies of its holder's other names, so it comes last.
pub(super) struct Burial(Arc<Claim>, NodeSet, Op);

impl Burial {
    pub(super) async fn perform(self, ledger: &Ledger<'_>) {
        ledger.ask(self.1, &self.0, self.2).await;
    }
}

pub(super) async fn repair(quorum: &Quorum, ledger: &Ledger<'_>, name: &LockKey) -> Vec<Burial> {
    let began = quorum.host.now();
    let mut sight = Sight::read(quorum, ledger, name, began).await;
    let majorities = sight.holders.values().filter(|copies| quorum.is_majority(copies.len()));
    let mut patients: Vec<_> =
        majorities.filter_map(|copies| Patient::new(quorum, name, copies, sight.asked)).collect();
    let mut burials = Vec::new();
    for reads in 1..=READS {
        let is_last = reads == READS;
        let treat =
            patients.iter_mut().map(|patient| patient.treat(quorum, ledger, &sight, is_last));
        let mut needs_more = join(treat).await.into_iter();
        burials.extend(patients.iter_mut().filter_map(|patient| patient.burial.take()));
        patients.retain(|_| needs_more.next() == Some(true));
        if patients.is_empty() || is_last {
            break;
        }
        pause(&*quorum.host, PAUSE * (reads - 1), || false).await;
        sight = Sight::read(quorum, ledger, name, began).await;
    }
    burials
}

impl Sight {
    async fn read(quorum: &Quorum, ledger: &Ledger<'_>, name: &LockKey, began: Moment) -> Sight {
        let (round, asked) = (quorum.round_since(began), quorum.host.now());
        inspect(quorum, name, &round);
        let (votes, mut by_id) = (ledger.votes(&round).await, BTreeMap::<_, Vec<_>>::new());
        for (node, contents) in &votes.seen {
            for holder in
                holders(contents).into_iter().filter(|holder| holder.expires_in().is_some())
            {
                if let Some(id) = holder.value().map(|value| value.id) {
                    by_id.entry(id).or_default().push((*node, holder));
                }
            }
        }
        let (answered, heard) = (votes.tally.yes, quorum.host.now());
        Sight { asked, heard, answered, intact: answered - votes.tally.suspect, holders: by_id }
    }
}

fn left(holder: &Holder) -> Duration {
    holder.expires_in().unwrap_or_default()
}

impl Patient {
    fn new(
        quorum: &Quorum,
        name: &LockKey,
        copies: &[(usize, Holder)],
        asked: Moment,
    ) -> Option<Patient> {
        let (holder, none) = (&copies.first()?.1, NodeSet::default());
        // A lock that is being downgraded has both forms, and a reader's requests fit either.
        let shared =
            copies.iter().map(|(_, copy)| copy.mode()).find(|mode| *mode != Mode::Exclusive);
        let (target, value) =
            (Target::one(name.clone(), shared.unwrap_or(Mode::Exclusive)), holder.value()?);
        let claim = Arc::new(Claim::new(value.id, Arc::new(target), value.text.clone(), None));
        claim.add_note();
        let until = |copy| quorum.settings.drift.valid_until(asked, left(copy));
        let had = copies.iter().map(|(node, copy)| (*node, until(copy))).collect();
        Some(Patient { claim, had, sent: none, treated: none, burial: None })
    }

    /// Acts on a reading, and tells whether another is needed.
    async fn treat(
        &mut self,
        quorum: &Quorum,
        ledger: &Ledger<'_>,
        sight: &Sight,
        is_last: bool,
    ) -> bool {
        let copies = sight.holders.get(&self.claim.id).map_or(&[][..], Vec::as_slice);
        let has: NodeSet = copies.iter().map(|(node, _)| *node).collect();
        // A live holder may be counting on our copy by now, so that is taken back only from one that
        // has certainly ended: a majority has deleted its key, and not lost it or let it expire.
        let unexpired = self.had.iter().filter(|(_, until)| sight.heard < *until);
        let deleted = (unexpired.map(|(node, _)| *node).collect::<NodeSet>() & sight.intact) - has;
        if quorum.is_majority(deleted.len()) {
            ledger.ask(self.sent, &self.claim, Op::UNDO).await;
            return false;
        } else if !deleted.is_empty() || !quorum.is_majority(has.len()) {
            // Its release may be under way.
            return !self.sent.is_empty();
        }

        let all: Vec<_> = copies.iter().map(|(_, copy)| copy).collect();
        let Some(holder) = merged(&all, |count| quorum.is_majority(count)) else { return false };
        let is_whole =
            |copy: &Holder| left(copy) + SHORTER >= left(&holder) && copy.remarks == holder.remarks;
        let whole =
            copies.iter().filter(|(_, copy)| is_whole(copy)).map(|(node, _)| *node).collect();
        let lacking = sight.answered - whole - self.treated;
        if is_last {
            let cause = format!(
                "lock {} cannot be copied to it, because another key is in the way",
                self.claim.target
            );
            lacking
                .iter()
                .for_each(|node| ledger.blame(node, Fault::new(NodeErrorKind::Server, &*cause)));
        } else if !lacking.is_empty() {
            // No copy is taken once the lock may have lapsed, because someone else may have had it since.
            let mut spans: Vec<_> = all.iter().map(|copy| left(copy)).collect();
            spans.sort_unstable_by(|one, other| other.cmp(one));
            let shortest = spans[quorum.nodes.len() / 2].min(quorum.settings.patience());
            self.copy(quorum, ledger, lacking, holder, sight.asked + shortest / 2).await;
        }
        !lacking.is_empty()
    }

    async fn copy(
        &mut self,
        quorum: &Quorum,
        ledger: &Ledger<'_>,
        nodes: NodeSet,
        holder: Holder,
        deadline: Moment,
    ) {
        let lease = left(&holder).max(Duration::from_millis(1));
        let (end, note) =
            (quorum.host.now() + lease, holder.remarks.note.map(|note| note.write().into()));
        let votes = ledger
            .ask(nodes, &self.claim, Op::Extend { lease, retakes_until: Some(deadline), note })
            .await;
        let took = votes.tally.yes;
        let bury = |ending| match ending {
            Ending::Forced(reason) => Op::Revoke { reason: reason.into() },
            Ending::Released => {
                Op::Release { not_before: Some(end), spreads: false, is_everywhere: true }
            }
        };
        self.burial =
            holder.remarks.ending.map(|ending| Burial(Arc::clone(&self.claim), took, bury(ending)));
        ledger.credit(took, |node| node.locks += 1);
        // A node that has the holder's tombstone rightly takes nothing.
        (self.sent, self.treated) = (self.sent | nodes, self.treated | took | votes.tally.buried);
    }
}
