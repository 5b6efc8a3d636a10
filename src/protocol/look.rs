//! Reading a lock over the lanes, which costs no new connection and no wait for a node that is down.

use std::sync::Arc;
use std::time::Duration;

use super::error::Error;
use super::quorum::{Quorum, STRAGGLERS};
use super::status::Status;
use super::vote::claim::Claim;
use super::vote::request::Op;
use super::vote::round::{Round, Votes};
use super::vote::tally::Tally;
use crate::format::fault::{Fault, NodeError};
use crate::format::keys::LockKey;
use crate::format::target::{Mode, Target};
use crate::sync::lock;

/// Asks every node who holds `name`.
pub(super) fn inspect(quorum: &Quorum, name: &LockKey, round: &Arc<Round>) {
    let claim = Claim::about(Arc::new(Target::one(name.clone(), Mode::Read)));
    quorum.ask(quorum.everyone(), &claim, Op::Inspect, Some(round));
}

/// Finds out who holds `name`, and who waits for it. It waits for a majority to answer, and then a
/// moment longer for the other nodes.
pub(crate) async fn look(quorum: &Quorum, name: &LockKey) -> Result<Status, Error> {
    status(quorum, name, &votes(quorum, name, quorum.round_without_quarantine()).await)
}

/// Finds out whether nobody holds `name` or waits for it. A node in quarantine may have forgotten
/// the holder, so its word does not count.
pub(crate) async fn is_free(quorum: &Quorum, name: &LockKey) -> Result<bool, Error> {
    let mut votes = votes(quorum, name, quorum.round(quorum.host.now(), Duration::ZERO)).await;
    let (status, tally) = (status(quorum, name, &votes)?, votes.tally);
    if status.is_held() || !status.waiters().is_empty() {
        return Ok(false);
    }
    // A key on a few nodes is only a leftover, unless the nodes in quarantine may have had it too.
    let trusted = tally.yes - tally.quarantined;
    let is_empty = |node: &usize| status.nodes()[*node].holders().is_empty();
    if tally.quarantined.is_empty() || !tally.can_spare(trusted.iter().filter(is_empty).collect()) {
        return Ok(true);
    }
    // A quarantine never ends for a client that may not write the node's stamp, so it is told why.
    for (node, fault) in &mut votes.faults {
        if let Some(error) = lock(&quorum.trust).write_error(*node) {
            *fault = error;
        }
    }
    let (what, causes) = ("cannot tell whether the lock is free", quorum.causes(&votes));
    Err(match causes.iter().filter_map(NodeError::quarantine_left).max() {
        Some(left) if tally.is_majority(trusted) => {
            let what = format!("{what}: one node has its key, and another may have forgotten it");
            Error::quarantined(what, causes, left)
        }
        _ => quorum.unavailable(what, causes),
    })
}

async fn votes(quorum: &Quorum, name: &LockKey, round: Arc<Round>) -> Votes {
    let host = &*quorum.host;
    inspect(quorum, name, &round);
    let deadline = host.now() + quorum.settings.longest_answer();
    round.wait(host, Tally::is_majority_known, deadline).await;
    round.wait(host, Tally::is_complete, host.now() + STRAGGLERS).await
}

/// Puts the nodes' answers together. It fails unless a majority has answered.
fn status(
    quorum: &Quorum,
    name: &LockKey,
    Votes { seen, faults, .. }: &Votes,
) -> Result<Status, Error> {
    let of = |node: usize| {
        let contents = seen.iter().find(|(other, _)| *other == node);
        contents.map(|(_, contents)| contents.clone()).ok_or_else(|| {
            let fault = faults.iter().find(|(other, _)| *other == node);
            let fault = fault.map_or_else(Fault::timeout, |(_, fault)| fault.clone());
            NodeError::new(quorum.nodes[node].name.clone(), fault)
        })
    };
    let seen: Vec<_> = quorum.everyone().iter().map(of).collect();
    quorum.require_majority("cannot read the lock", &seen)?;
    Ok(Status::new(quorum, name.name(), seen))
}

/// Waits for the releases that this client has only posted, so that another connection sees them.
pub(crate) async fn catch_up(quorum: &Quorum) {
    if quorum.settings.background_release
        && let Ok(any) = quorum.settings.keys.lock(b"-")
    {
        // A lane keeps its requests in order, so an answer to any request shows that the releases
        // before it have run. An error is ignored, because the request that our caller makes next
        // will meet the same trouble.
        let _ = look(quorum, &any).await;
    }
}
