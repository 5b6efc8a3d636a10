//! Reading a job's record from the nodes, and writing to it. Any two majorities share a node, so a
//! read finds every line that a majority had before it began.

use std::sync::Arc;
use std::time::Duration;

use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::runs::Runs;
use crate::format::target::Target;
use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::{Enough, Round, Votes};
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::Tally;
use crate::text::printable;

/// For how long a node that is down is owed a line.
const OWED: Duration = Duration::from_secs(60);

/// What the nodes that answered have between them.
pub(in crate::protocol) struct Record {
    pub(in crate::protocol) runs: Runs,
    /// When it expires.
    until: Moment,
    /// The nodes that are known to have all of it.
    pub(in crate::protocol) whole: NodeSet,
    /// A node whose record cannot be read has failed.
    pub(in crate::protocol) votes: Votes,
}

/// Reads until the answers are `enough`, or no more will come.
pub(in crate::protocol) async fn read(
    quorum: &Quorum,
    target: &Arc<Target>,
    enough: Enough,
) -> Record {
    let (host, start) = (&*quorum.host, quorum.host.now());
    let (round, deadline) = (quorum.round_since(Moment::NEVER), start + quorum.settings.patience());
    quorum.ask(quorum.everyone(), &Claim::about(Arc::clone(target)), Op::ReadRuns, Some(&round));
    let record = Record::of(round.wait(host, enough, deadline).await, start);
    match enough(&record.votes.tally) {
        true => record,
        false => Record::of(round.wait(host, Tally::is_complete, deadline).await, start),
    }
}

/// Enough to show that a run is not on record, or all that will come.
pub(super) fn is_trusted(tally: &Tally) -> bool {
    (tally.is_majority(tally.yes) && tally.has_whole_record()) || tally.is_complete()
}

impl Record {
    fn of(mut votes: Votes, start: Moment) -> Record {
        let (mut runs, mut until, mut copies) = (Runs::default(), start, Vec::new());
        for (node, text, left) in std::mem::take(&mut votes.stored) {
            if let Some(copy) = Runs::parse(&text) {
                runs.add(copy.0.iter().cloned());
                until = until.max(start + left);
                copies.push((node, copy));
            } else {
                let cause = "its record of the job's runs is damaged, or of a later format";
                votes.faults.retain(|(other, _)| *other != node);
                votes.faults.push((node, Fault::new(NodeErrorKind::Unsuitable, cause)));
                votes.tally.yes = votes.tally.yes - NodeSet::only(node);
                votes.tally.failed.insert(node);
            }
        }
        let whole =
            copies.iter().filter(|(_, copy)| *copy == runs).map(|(node, _)| *node).collect();
        Record { runs, until, whole, votes }
    }

    pub(super) fn error(&self, quorum: &Quorum, target: &Target) -> Error {
        let (what, tally) = (format!("cannot read the record of {target}"), &self.votes.tally);
        let mut causes = quorum.causes(&self.votes);
        if !tally.is_majority(tally.yes) {
            return quorum.unavailable(&what, causes);
        }
        let policy = printable(self.votes.eviction_policy.as_deref().unwrap_or_default());
        let gap = |node: usize| match tally.evicting.contains(node) {
            true => Fault::new(
                NodeErrorKind::Unsuitable,
                format!(
                    "its maxmemory-policy {policy} may evict any record, so it cannot say that a job is not \
                 done. Use noeviction or a volatile-* policy"
                ),
            ),
            false => Fault::new(
                NodeErrorKind::Restarted,
                "it has lost its data, and needs the records of the nodes that do not answer. If those \
                 are gone for good, `qlock init --force` gives their records up",
            ),
        };
        let gaps = (tally.yes & (tally.unfilled | tally.evicting)).iter();
        causes.extend(quorum.node_errors(gaps.map(|node| (node, gap(node)))));
        let is_lasting = tally.is_majority(tally.evicting);
        Error::unavailable(format!("{what}: the job may be done already"), causes, is_lasting)
    }

    /// Gives the record to the nodes that may lack some of it.
    pub(in crate::protocol) fn write_back(
        &self,
        quorum: &Quorum,
        target: &Arc<Target>,
        round: Option<&Arc<Round>>,
    ) {
        let nodes = if self.runs.0.is_empty() {
            NodeSet::default()
        } else {
            quorum.everyone() - self.whole
        };
        write(quorum, nodes, target, &self.runs, self.until, round);
    }
}

/// Has `nodes` merge `runs` into their records, and keep those `until` then at least.
pub(super) fn write(
    quorum: &Quorum,
    nodes: NodeSet,
    target: &Arc<Target>,
    runs: &Runs,
    until: Moment,
    round: Option<&Arc<Round>>,
) {
    let (claim, owed) =
        (Claim::about(Arc::clone(target)), OWED.min(until.since(quorum.host.now())));
    for node in (nodes & quorum.those(|node| !node.backlog.is_long())).iter() {
        claim.reach(node, owed);
    }
    quorum.ask(nodes, &claim, Op::WriteRuns { lines: runs.write().into(), until }, round);
}
