//! Copying to each node what it lacks: counters, locks and records. It leaves the stamps alone, and
//! so shortens no quarantine.

mod lock;
pub(crate) mod report;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use self::report::{NodeRepair, Report};
use super::once::record;
use super::quorum::Quorum;
use super::time::join;
use super::vote::claim::Claim;
use super::vote::fencing::WILD;
use super::vote::request::Op;
use super::vote::set::NodeSet;
use super::vote::tally::Tally;
use crate::format::keys::LockKey;
use crate::format::target::{Mode, Target};

/// How many names are repaired side by side. Each may have many holders.
const PAGE: usize = 256;

/// `locks` and `records` are the names that any node has a key for.
pub(crate) async fn repair(
    quorum: &Quorum,
    locks: &[LockKey],
    records: &[LockKey],
) -> Vec<NodeRepair> {
    let report = &Report::new(quorum);
    // A node that has only just come back may still be thought down.
    report.votes(&quorum.probe()).await;
    counters(quorum, report).await;
    let mut tombstones = Vec::new();
    for page in locks.chunks(PAGE) {
        let repaired = join(page.iter().map(|name| lock::repair(quorum, report, name))).await;
        tombstones.extend(repaired.into_iter().flatten());
    }
    join(tombstones.into_iter().map(|tombstone| tombstone.write(report))).await;
    for page in records.chunks(PAGE) {
        join(page.iter().map(|name| runs(quorum, report, name))).await;
    }
    report.close()
}

/// Raises each node's counters to the highest that any has. That is safe at any time. A wild one is left out.
async fn counters(quorum: &Quorum, report: &Report<'_>) {
    let nothing = Claim::about_nothing();
    let ask = async |nodes: NodeSet, raised: String| {
        report
            .ask(nodes, &nothing, Op::Counters { raised: raised.into(), reads: true })
            .await
            .stored
    };
    let parse = |text: &[u8]| -> BTreeMap<u64, u64> {
        let text = String::from_utf8_lossy(text);
        let numbers: Vec<u64> =
            text.split_terminator(' ').map(|word| word.parse().unwrap_or(u64::MAX)).collect();
        numbers.as_chunks().0.iter().map(|[field, token]| (*field, *token)).collect()
    };
    let stored = ask(quorum.everyone(), String::new()).await;
    let nodes: Vec<_> = stored.iter().map(|(node, text, _)| (*node, parse(text))).collect();
    let mut highest = BTreeMap::new();
    for (field, token) in nodes.iter().flat_map(|(_, counters)| counters) {
        if *token < WILD {
            highest
                .entry(field)
                .and_modify(|high: &mut u64| *high = *token.max(high))
                .or_insert(*token);
        }
    }
    let raise = async |(node, counters): &(usize, BTreeMap<u64, u64>)| {
        let (mut raised, mut count) = (String::new(), 0);
        for (field, token) in
            highest.iter().filter(|(field, token)| counters.get(field) < Some(token))
        {
            let _ = write!(raised, "{field} {token} ");
            count += 1;
        }
        if count > 0 && !ask(NodeSet::only(*node), raised).await.is_empty() {
            report.count(NodeSet::only(*node), |node| node.counters += count);
        }
    };
    join(nodes.iter().map(raise)).await;
}

async fn runs(quorum: &Quorum, report: &Report<'_>, name: &LockKey) {
    let target = Arc::new(Target::one(name.clone(), Mode::Exclusive));
    let record = record::read(quorum, &target, Tally::is_complete, false).await;
    report.note_failures(&record.votes);
    let round = quorum.round_without_quarantine();
    record.write_back(quorum, &target, Some(&round));
    report.count(report.votes(&round).await.tally.yes, |node| node.records += 1);
}
