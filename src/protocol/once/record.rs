//! Reading a job's record from the nodes, and writing to it. Any two majorities share a node, so a
//! read finds every line that a majority had before it began.

use std::sync::Arc;
use std::time::Duration;

use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::keys::Keys;
use crate::format::runs::Runs;
use crate::format::target::Target;
use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::pause;
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::{Enough, Round, Votes};
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::Tally;
use crate::text::printable;

/// For how long a node that is down is owed a line.
const OWED: Duration = Duration::from_secs(60);
/// The pause before lines that were not confirmed are written again.
const REWRITE: Duration = Duration::from_millis(100);

/// What the nodes that answered have between them.
pub(in crate::protocol) struct Record {
    pub(in crate::protocol) runs: Runs,
    /// When it ends.
    pub(super) until: Moment,
    /// The nodes that are known to have all of it.
    pub(in crate::protocol) whole: NodeSet,
    /// A node whose record cannot be read has failed.
    pub(in crate::protocol) votes: Votes,
}

/// Reads until the answers are `enough`, or no more will come. A caller `is_bounded` if it has a `keep`.
pub(in crate::protocol) async fn read(
    quorum: &Quorum,
    target: &Arc<Target>,
    enough: Enough,
    is_bounded: bool,
) -> Record {
    let (host, start) = (&*quorum.host, quorum.host.now());
    let (round, deadline) =
        (quorum.round_without_quarantine(), start + quorum.settings.longest_answer());
    let claim = Claim::about(Arc::clone(target));
    quorum.ask(quorum.everyone(), &claim, Op::ReadRuns { is_bounded }, Some(&round));
    let record = Record::of(quorum, target, round.wait(host, enough, deadline).await, start);
    match enough(&record.votes.tally) {
        true => record,
        false => {
            Record::of(quorum, target, round.wait(host, Tally::is_complete, deadline).await, start)
        }
    }
}

/// Enough to show that a run is not on record, or all that will come.
pub(super) fn is_trusted(tally: &Tally) -> bool {
    (tally.is_majority(tally.yes) && tally.has_whole_record()) || tally.is_complete()
}

fn damaged(keys: &Keys, target: &Target) -> String {
    let (key, hash) = (printable(keys.runs(target.names[0].name())), printable(keys.hash()));
    format!(
        "its record of the job's runs is damaged, or of a later format. If no later release is in use, \
         delete the key {key} there, and if that does not help, the field runs:{key} of the hash {hash}"
    )
}

impl Record {
    fn of(quorum: &Quorum, target: &Target, mut votes: Votes, start: Moment) -> Record {
        let (mut runs, mut end, mut copies) = (Runs::default(), (0, start), Vec::new());
        for (node, text, left) in std::mem::take(&mut votes.stored) {
            if let Some(copy) = Runs::parse(&text) {
                runs.merge(copy.clone());
                // A node that has missed the newest run does not know how long that wanted it kept.
                end = end.max((copy.newest_token(), start + left));
                copies.push((node, copy));
            } else {
                let cause = damaged(&quorum.nodes[node].keys, target);
                votes.faults.retain(|(other, _)| *other != node);
                votes.faults.push((node, Fault::new(NodeErrorKind::Unsuitable, cause)));
                votes.tally.yes = votes.tally.yes - NodeSet::only(node);
                votes.tally.failed.insert(node);
            }
        }
        let whole =
            copies.iter().filter(|(_, copy)| *copy == runs).map(|(node, _)| *node).collect();
        Record { runs, until: end.1, whole, votes }
    }

    /// Whether it has every run that was ever confirmed.
    pub(super) fn is_whole(&self) -> bool {
        let tally = &self.votes.tally;
        tally.is_majority(tally.yes) && tally.has_whole_record()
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
        let nodes = if self.runs.lines.is_empty() {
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

/// Has a majority merge `runs` into their records, and rides out an outage for that while `may_go_on`.
/// `what` is being recorded.
pub(super) async fn store(
    quorum: &Quorum,
    target: &Arc<Target>,
    (runs, until): (&Runs, Moment),
    what: &str,
    may_go_on: impl Fn() -> bool,
) -> Result<(), Error> {
    let host = &*quorum.host;
    let give_up_at = host.now() + quorum.settings.outage_timeout;
    loop {
        let round = quorum.round_without_quarantine();
        write(quorum, quorum.everyone(), target, runs, until, Some(&round));
        let deadline = host.now() + quorum.settings.longest_answer();
        let votes = round.wait(host, Tally::is_majority_known, deadline).await;
        if votes.tally.has_majority() == Some(true) {
            return Ok(());
        }
        let what = format!("cannot record {what} of {target}");
        let error = quorum.unavailable(&what, quorum.causes(&votes));
        if !may_go_on() || !error.may_pass() || host.now() >= give_up_at {
            return Err(error);
        }
        pause(host, REWRITE, || false).await;
    }
}
