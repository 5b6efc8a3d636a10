//! Choosing fencing tokens.
//!
//! Each node has a counter. An acquire proposes a token, and a node that grants it stores that
//! token, or its counter plus one if that is larger. A token is safe once a majority has stored it,
//! each of them in place of a smaller one. Any later majority shares a node with that one, and so
//! must go higher.
//!
//! Mostly all nodes store the proposal. But say that we propose 10, and that the two nodes which
//! grant store 10 and 41. Then a second round has both store 41, and that is the token.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::set::NodeSet;
use super::tally::Tally;

/// A clock beyond this (the year 2112) is not followed, so tokens stay far below 2^53.
const LATEST_CLOCK: u64 = 1 << 52;

/// The scripts refuse a counter that has come to this.
const LAST_TOKEN: u64 = (1 << 53) - 2;

/// Normal use never brings a counter this high, so one that only a minority has is damage. If it
/// spread, its names would soon have no token left on any node.
pub(crate) const WILD: u64 = 8_500_000_000_000_000;

/// Guesses a token that is above every counter, which saves a round trip when it is right.
#[derive(Debug, Default)]
pub(crate) struct Proposer {
    last: AtomicU64,
}

impl Proposer {
    /// Proposes the nodes' time in microseconds, or more if this client has seen a larger token.
    pub(crate) fn propose(&self, nodes_time: Duration) -> u64 {
        let clock =
            u64::try_from(nodes_time.as_micros()).map_or(LATEST_CLOCK, |now| now.min(LATEST_CLOCK));
        let next = |last: u64| clock.max(last + 1).min(LAST_TOKEN);
        let last = self.last.fetch_update(Relaxed, Relaxed, |last| Some(next(last)));
        next(last.unwrap_or_else(|last| last))
    }

    pub(crate) fn observe(&self, token: u64) {
        self.last.fetch_max(token, Relaxed);
    }
}

/// The tokens that granting nodes have stored in place of the proposal, because their counters had
/// reached it already.
#[derive(Clone, Debug, Default)]
pub(crate) struct StoredTokens(Vec<(usize, u64)>);

/// The token of an acquire that has won.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    /// A majority stored it as they granted.
    Safe(u64),
    /// It is safe once a majority of all nodes has stored it in a second round. Only these nodes
    /// count for that. The counter of any other was not read, and may already be another holder's
    /// token.
    NotYetStored(u64, NodeSet),
}

impl StoredTokens {
    /// Notes the token in a node's grant, which is 0 if the node has stored the proposal.
    pub(crate) fn add(&mut self, node: usize, token: u64) {
        if token > 0 {
            self.0.push((node, token));
        }
    }

    /// Chooses the token of an acquire that `tally` says has won.
    pub(crate) fn token(&self, tally: &Tally, proposal: u64) -> Token {
        let stored = |node| self.0.iter().find(|other| other.0 == node).map_or(proposal, |at| at.1);
        let tokens = || tally.yes.iter().map(stored);
        let agree = |token| tally.yes.iter().filter(|node| stored(*node) == token).collect();
        match tokens().find(|token| tally.can_hold(agree(*token))) {
            Some(token) => Token::Safe(token),
            None => Token::NotYetStored(tokens().fold(proposal, u64::max), tally.yes),
        }
    }
}

#[cfg(test)]
mod tests;
