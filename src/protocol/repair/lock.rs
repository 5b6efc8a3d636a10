//! Repairing one name. A copy is an extend on its holder's behalf, so it heeds tombstones, takes
//! only what is free, and shortens nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::report::Repairer;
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

/// A name is read at most this many times.
const READS: u32 = 8;
/// The pause between readings grows by this much, so that a contender's grant or a release that is
/// under way has time to end.
const PAUSE: Duration = Duration::from_millis(50);
/// A key that ends this much before the others has missed an extend.
const SHORTER: Duration = Duration::from_secs(1);

/// One reading of a name.
struct Inspection {
    asked: Moment,
    heard: Moment,
    answered: NodeSet,
    /// The nodes that answered and have lost no data since the first reading.
    intact: NodeSet,
    /// Each holder's copies, by node.
    holders: BTreeMap<Uuid, Vec<(usize, Holder)>>,
}

/// The repair of one holder that had a majority at the first reading.
struct HolderRepair {
    claim: Arc<Claim>,
    /// The nodes that had its key then, and until when each was sure to keep it.
    had: Vec<(usize, Moment)>,
    /// The nodes that were sent a copy.
    sent: NodeSet,
    /// Those of them that took it, or that need none because they have the holder's tombstone.
    mended: NodeSet,
    tombstone: Option<PendingTombstone>,
}

/// A holder's tombstone that is still to be copied. It is written last, because it would keep out
/// the copies of that holder's other names.
pub(super) struct PendingTombstone {
    claim: Arc<Claim>,
    nodes: NodeSet,
    op: Op,
}

impl PendingTombstone {
    pub(super) async fn write(self, repairer: &Repairer<'_>) {
        repairer.ask(self.nodes, &self.claim, self.op).await;
    }
}

/// Copies each holder that has a majority to the nodes that lack it. Returns the tombstones that
/// are left to write.
pub(super) async fn repair(repairer: &Repairer<'_>, name: &LockKey) -> Vec<PendingTombstone> {
    let quorum = repairer.quorum;
    let began = quorum.host.now();
    let mut inspection = Inspection::read(repairer, name, began).await;
    let majorities = inspection.holders.values().filter(|copies| quorum.is_majority(copies.len()));
    let mut repairs: Vec<_> = majorities
        .filter_map(|copies| HolderRepair::new(quorum, name, copies, inspection.asked))
        .collect();
    let mut tombstones = Vec::new();
    for reads in 1..=READS {
        let is_last = reads == READS;
        let mend = repairs.iter_mut().map(|repair| repair.mend(repairer, &inspection, is_last));
        let mut needs_more = join(mend).await.into_iter();
        tombstones.extend(repairs.iter_mut().filter_map(|repair| repair.tombstone.take()));
        repairs.retain(|_| needs_more.next() == Some(true));
        if repairs.is_empty() || is_last {
            break;
        }
        pause(&*quorum.host, PAUSE * (reads - 1), || false).await;
        inspection = Inspection::read(repairer, name, began).await;
    }
    tombstones
}

impl Inspection {
    async fn read(repairer: &Repairer<'_>, name: &LockKey, began: Moment) -> Inspection {
        let quorum = repairer.quorum;
        let (round, asked) = (quorum.round_since(began), quorum.host.now());
        inspect(quorum, name, &round);
        let (votes, mut by_id) = (repairer.votes(&round).await, BTreeMap::<_, Vec<_>>::new());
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
        Inspection {
            asked,
            heard,
            answered,
            intact: answered - votes.tally.quarantined,
            holders: by_id,
        }
    }
}

fn left(holder: &Holder) -> Duration {
    holder.expires_in().unwrap_or_default()
}

impl HolderRepair {
    fn new(
        quorum: &Quorum,
        name: &LockKey,
        copies: &[(usize, Holder)],
        asked: Moment,
    ) -> Option<HolderRepair> {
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
        Some(HolderRepair { claim, had, sent: none, mended: none, tombstone: None })
    }

    /// Acts on a reading, and returns whether another is needed.
    async fn mend(
        &mut self,
        repairer: &Repairer<'_>,
        inspection: &Inspection,
        is_last: bool,
    ) -> bool {
        let quorum = repairer.quorum;
        let copies = inspection.holders.get(&self.claim.id).map_or(&[][..], Vec::as_slice);
        let has: NodeSet = copies.iter().map(|(node, _)| *node).collect();
        // A live holder may be counting on our copy by now. So the copy is taken back only if the
        // holder has certainly ended: a majority has deleted its key, and not lost it or let it
        // expire.
        let unexpired = self.had.iter().filter(|(_, until)| inspection.heard < *until);
        let deleted =
            (unexpired.map(|(node, _)| *node).collect::<NodeSet>() & inspection.intact) - has;
        if quorum.is_majority(deleted.len()) {
            repairer.ask(self.sent, &self.claim, Op::WITHDRAW).await;
            return false;
        } else if !deleted.is_empty() || !quorum.is_majority(has.len()) {
            // The holder's release may be under way, so we read again if we have copies to take
            // back.
            return !self.sent.is_empty();
        }

        let all: Vec<_> = copies.iter().map(|(_, copy)| copy).collect();
        let Some(holder) = merged(&all, |count| quorum.is_majority(count)) else { return false };
        let is_whole =
            |copy: &Holder| left(copy) + SHORTER >= left(&holder) && copy.remarks == holder.remarks;
        let whole =
            copies.iter().filter(|(_, copy)| is_whole(copy)).map(|(node, _)| *node).collect();
        let lacking = inspection.answered - whole - self.mended;
        if is_last {
            let cause = format!(
                "lock {} cannot be copied to it, because another key is in the way",
                self.claim.target
            );
            for node in lacking.iter() {
                repairer.note_fault(node, Fault::new(NodeErrorKind::Server, &*cause));
            }
        } else if !lacking.is_empty() {
            // A node must not take the copy once the lock may have expired on a majority, because
            // someone else may have had it since.
            let mut spans: Vec<_> = all.iter().map(|copy| left(copy)).collect();
            spans.sort_unstable_by(|one, other| other.cmp(one));
            let shortest = spans[quorum.nodes.len() / 2].min(quorum.settings.longest_answer());
            self.copy(repairer, lacking, holder, inspection.asked + shortest / 2).await;
        }
        !lacking.is_empty()
    }

    async fn copy(
        &mut self,
        repairer: &Repairer<'_>,
        nodes: NodeSet,
        holder: Holder,
        deadline: Moment,
    ) {
        let lease = left(&holder).max(Duration::from_millis(1));
        let end = repairer.quorum.host.now() + lease;
        let note = holder.remarks.note.map(|note| note.write().into());
        let votes = repairer
            .ask(nodes, &self.claim, Op::Extend { lease, retakes_until: Some(deadline), note })
            .await;
        let took = votes.tally.yes;
        let tombstone_op = |ending| match ending {
            Ending::Forced(reason) => Op::Revoke { reason: reason.into() },
            Ending::Released => {
                Op::Release { not_before: Some(end), spreads: false, is_everywhere: true }
            }
        };
        self.tombstone = holder.remarks.ending.map(|ending| PendingTombstone {
            claim: Arc::clone(&self.claim),
            nodes: took,
            op: tombstone_op(ending),
        });
        repairer.count(took, |node| node.locks += 1);
        // A node that has the holder's tombstone rightly takes nothing.
        (self.sent, self.mended) = (self.sent | nodes, self.mended | took | votes.tally.tombstoned);
    }
}
