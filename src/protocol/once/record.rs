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

/// A write that a node has missed stays in its backlog for at most this long.
const OWED: Duration = Duration::from_secs(60);
/// The pause before lines that were not confirmed are written again.
const REWRITE: Duration = Duration::from_millis(100);

/// A job's record, merged from the copies of all the nodes that answered.
pub(in crate::protocol) struct Record {
    pub(in crate::protocol) runs: Runs,
    /// When it expires.
    pub(super) until: Moment,
    /// The nodes that are known to have all of it.
    up_to_date: NodeSet,
    /// The nodes' answers. A node whose copy cannot be parsed counts as failed.
    pub(in crate::protocol) votes: Votes,
}

/// Reads the record until the answers are `enough`, or no more will come. The job `is_bounded` if
/// it has a `keep`.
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
    // A damaged copy shows only once it is parsed, and the other answers may then be too few.
    match enough(&record.votes.tally) {
        true => record,
        false => {
            Record::of(quorum, target, round.wait(host, Tally::is_complete, deadline).await, start)
        }
    }
}

/// Whether the answers are enough to show that a run is not on record, or are all that will come.
pub(super) fn is_conclusive(tally: &Tally) -> bool {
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
                // The copy with the newest run decides the expiry, because that run may have
                // changed the `keep`.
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
        let up_to_date =
            copies.iter().filter(|(_, copy)| *copy == runs).map(|(node, _)| *node).collect();
        Record { runs, until: end.1, up_to_date, votes }
    }

    /// Whether it has every run that was ever confirmed.
    pub(super) fn has_every_run(&self) -> bool {
        let tally = &self.votes.tally;
        tally.is_majority(tally.yes) && tally.has_whole_record()
    }

    /// Returns the error that says why the answers cannot show whether the job is done.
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
            quorum.everyone() - self.up_to_date
        };
        write(quorum, nodes, target, &self.runs, self.until, round);
    }
}

/// Asks `nodes` to merge `runs` into their records, and to keep those at least `until` then.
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
    // A backlog keeps a request only if its claim has reached the node.
    for node in (nodes & quorum.those(|node| !node.backlog.is_long())).iter() {
        claim.reach(node, owed);
    }
    quorum.ask(nodes, &claim, Op::WriteRuns { lines: runs.write().into(), until }, round);
}

/// Has a majority merge `runs` into their records. During an outage it tries again, for the outage
/// timeout at most and only while `may_go_on`. `what` says in an error what was being recorded.
pub(super) async fn store(
    quorum: &Quorum,
    target: &Arc<Target>,
    runs: &Runs,
    until: Moment,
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
