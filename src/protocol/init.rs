//! Saying that the servers are new, which ends their quarantine.

use std::sync::Arc;
use std::time::Duration;

use super::error::Error;
use super::heal::asking::read_page;
use super::quarantine::quarantined;
use super::quorum::Quorum;
use super::time::join;
use super::vote::request::Message;
use super::vote::round::Round;
use super::vote::tally::Tally;
use crate::format::page::{FIRST_PAGE, Witnessed};
use crate::sync::lock;
use crate::text::printable;

const ADVICE: &str = "Wait for the quarantine to end by itself. If no lock can be held and no data is \
                      missed, force it with `qlock init --force` or `ClientBuilder::force_init`";

/// What a node shows of having been used.
#[derive(Default)]
struct SignsOfUse {
    live_lock: Option<String>,
    has_data: bool,
}

/// Declares the nodes new. Every node must answer, none may have a live lock, and no node's data
/// may show that another has lost its own. With `is_forced`, these checks are skipped, and the
/// answers of a majority are enough.
pub(crate) async fn init(quorum: &Quorum, is_forced: bool) -> Result<(), Error> {
    if !is_forced {
        wait_for_nodes(quorum, &quorum.probe(), false).await?;
        refuse_if_used(quorum).await?;
    }
    let round = quorum.round_without_quarantine();
    quorum.tell(quorum.everyone(), &round, Message::Init);
    wait_for_nodes(quorum, &round, is_forced).await
}

/// Waits for the votes in `round`, and fails unless every node says yes. With `is_forced`, a
/// majority is enough.
async fn wait_for_nodes(quorum: &Quorum, round: &Arc<Round>, is_forced: bool) -> Result<(), Error> {
    let deadline = quorum.host.now() + 2 * quorum.settings.longest_answer();
    let votes = round.wait(&*quorum.host, Tally::is_complete, deadline).await;
    let causes = quorum.causes(&votes);
    quorum.check_list_of_nodes(&causes)?;
    if !votes.tally.is_majority(votes.tally.yes) {
        Err(quorum.unavailable("cannot init", causes))
    } else if !causes.is_empty() && !is_forced {
        let what = "cannot init: every node must answer, unless it is forced, because any may have a live lock";
        Err(Error::unavailable(what.into(), causes, false))
    } else {
        Ok(())
    }
}

/// Makes the error which says that `node` is not new, because `lock` is held on it.
pub(crate) fn refusal_for_lock(node: &str, lock: &str) -> Error {
    Error::config(format!("these servers are not new: {node} has the live lock {lock}. {ADVICE}"))
}

/// Fails if a node has a live lock, or if one node's data shows that another has lost its own.
async fn refuse_if_used(quorum: &Quorum) -> Result<(), Error> {
    // A node that would reject a command that locking needs cannot be declared new.
    let fault = |node: usize| Some((node, lock(&quorum.trust).write_error(node)?));
    let causes = quorum.node_errors(quorum.everyone().iter().filter_map(fault));
    if !causes.is_empty() {
        return Err(Error::unavailable("cannot init".into(), causes, true));
    }
    let signs = join(quorum.everyone().iter().map(|node| signs_of_use(quorum, node))).await;
    let signs = signs.into_iter().collect::<Result<Vec<_>, _>>()?;
    let quarantined = quarantined(quorum, Duration::MAX);
    for (node, SignsOfUse { live_lock, has_data }) in signs.iter().enumerate() {
        let name = &quorum.nodes[node].name;
        if let Some(lock) = live_lock {
            return Err(refusal_for_lock(name, lock));
        }
        // If this node has been used, then another that is in quarantine is not new but has lost
        // its data. The exception is that both have data and both are in quarantine.
        let has_lost_it = |other: &usize| {
            *has_data
                && quarantined.contains(*other)
                && !(signs[*other].has_data && quarantined.contains(node))
        };
        if let Some(other) = quorum.everyone().iter().find(has_lost_it) {
            let other = &quorum.nodes[other].name;
            let message = format!(
                "these servers are not new: {name} has been used for locks, so {other} has lost its data. {ADVICE}"
            );
            return Err(Error::config(message));
        }
    }
    Ok(())
}

/// Reads the node's hash page by page, until it finds a live lock or the end.
async fn signs_of_use(quorum: &Quorum, node: usize) -> Result<SignsOfUse, Error> {
    let (mut signs, mut cursor) = (SignsOfUse::default(), FIRST_PAGE.to_owned());
    loop {
        let Some(page) = read_page(quorum, node, &cursor, Duration::ZERO).await else {
            let what =
                format!("cannot init: {} did not say which locks it has", quorum.nodes[node].name);
            return Err(Error::unavailable(what, Vec::new(), false));
        };
        signs.has_data |= !page.counters.is_empty() || !page.witnesses.is_empty();
        let mut locks = page.witnesses.iter().filter(|it| matches!(it.of, Witnessed::Lock(..)));
        let name = locks.find_map(|witness| quorum.nodes[node].keys.lock_at(&witness.key));
        signs.live_lock = name.map(|name| printable(name.name()));
        if signs.live_lock.is_some() || page.next == FIRST_PAGE {
            return Ok(signs);
        }
        cursor = page.next;
    }
}
