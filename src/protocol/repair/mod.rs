//! Copying to each node what it lacks: counters, locks and records. It leaves the stamps alone, and
//! so shortens no quarantine.

mod lock;
pub(crate) mod report;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use self::report::{NodeRepair, Repairer};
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

/// This many names are repaired side by side. Each may have many holders.
const PAGE: usize = 256;

/// Repairs every node. `locks` and `records` are the names that any node has a key for.
pub(crate) async fn repair(
    quorum: &Quorum,
    locks: &[LockKey],
    records: &[LockKey],
) -> Vec<NodeRepair> {
    let repairer = Repairer::new(quorum);
    // A node that has only just come back may still be thought down.
    repairer.votes(&quorum.probe()).await;
    counters(&repairer).await;
    let mut tombstones = Vec::new();
    for page in locks.chunks(PAGE) {
        let repaired = join(page.iter().map(|name| lock::repair(&repairer, name))).await;
        tombstones.extend(repaired.into_iter().flatten());
    }
    join(tombstones.into_iter().map(|tombstone| tombstone.write(&repairer))).await;
    for page in records.chunks(PAGE) {
        join(page.iter().map(|name| runs(&repairer, name))).await;
    }
    repairer.finish()
}

/// Raises each node's fencing counters to the highest that any node has, which is safe at any time.
/// A counter of `WILD` or more is damage, and is not copied.
async fn counters(repairer: &Repairer<'_>) {
    let nothing = Claim::about_nothing();
    let ask = async |nodes: NodeSet, raised: String| {
        repairer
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
    let stored = ask(repairer.quorum.everyone(), String::new()).await;
    let nodes: Vec<_> = stored.iter().map(|(node, text, _)| (*node, parse(text))).collect();
    let mut highest = BTreeMap::new();
    for (field, token) in nodes.iter().flat_map(|(_, counters)| counters) {
        if *token < WILD {
            let high = highest.entry(field).or_insert(*token);
            *high = u64::max(*high, *token);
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
            repairer.count(NodeSet::only(*node), |node| node.counters += count);
        }
    };
    join(nodes.iter().map(raise)).await;
}

/// Gives a job's record to the nodes that lack some of it.
async fn runs(repairer: &Repairer<'_>, name: &LockKey) {
    let quorum = repairer.quorum;
    let target = Arc::new(Target::one(name.clone(), Mode::Exclusive));
    let record = record::read(quorum, &target, Tally::is_complete, false).await;
    repairer.note_failures(&record.votes);
    let round = quorum.round_without_quarantine();
    record.write_back(quorum, &target, Some(&round));
    repairer.count(repairer.votes(&round).await.tally.yes, |node| node.records += 1);
}
