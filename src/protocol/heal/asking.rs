//! Asking one node, whatever it may have forgotten.

use std::sync::Arc;
use std::time::Duration;

use crate::format::page::Page;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::until;
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;
use crate::protocol::vote::round::{Round, Votes};
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::Tally;
use crate::sync::lock;

/// Reads a page of a node's hash, without the locks whose lease is `longest_left_out` or shorter.
pub(crate) async fn read_page(
    quorum: &Quorum,
    node: usize,
    cursor: &str,
    longest_left_out: Duration,
) -> Option<Page> {
    let op = Op::Scan { cursor: cursor.into(), longest_left_out };
    ask(quorum, node, &Claim::about_nothing(), op).await.page
}

pub(super) async fn ask(quorum: &Quorum, node: usize, claim: &Arc<Claim>, op: Op) -> Votes {
    let round = quorum.round_without_quarantine();
    quorum.ask(NodeSet::only(node), claim, op, Some(&round));
    wait(quorum, &round).await
}

pub(super) async fn wait(quorum: &Quorum, round: &Round) -> Votes {
    let deadline = quorum.host.now() + quorum.settings.longest_answer();
    until(&*quorum.host, deadline, |waker| {
        lock(&quorum.trust).watch(waker);
        round.has(Tally::is_complete, waker) || quorum.is_closed()
    })
    .await;
    round.votes()
}
