//! Choosing fencing tokens.
//!
//! A token is safe once a majority stores it, each node having held a smaller counter while the
//! key was ours. Any later majority shares a node with that one, and so must go higher.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::set::NodeSet;
use super::tally::Tally;

/// A clock beyond this (the year 2112) is not followed, so tokens stay far below 2^53.
const LATEST_CLOCK: u64 = 1 << 52;

/// The scripts refuse a counter that has come to this.
const LAST_TOKEN: u64 = (1 << 53) - 2;

/// No clock and no use brings a counter this far, so one that a minority has is damage. If it spread, it
/// would soon leave no token for its names on any node.
pub(crate) const WILD: u64 = 8_500_000_000_000_000;

/// Guesses a token above every counter, which saves a round trip when it is right.
#[derive(Debug, Default)]
pub(crate) struct Proposer {
    last: AtomicU64,
}

impl Proposer {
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

/// The tokens that granting nodes have stored in place of the proposal, each one above its counter.
#[derive(Clone, Debug, Default)]
pub(crate) struct Readings(Vec<(usize, u64)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    /// Enough nodes stored it as they granted.
    Safe(u64),
    /// Safe once these nodes carry a second round that records it. No other node counts: its
    /// counter was not read, and may already be another holder's token.
    Unrecorded(u64, NodeSet),
}

impl Readings {
    /// `token` is 0 if the node has stored the proposal.
    pub(crate) fn add(&mut self, node: usize, token: u64) {
        self.0.extend((token > 0).then_some((node, token)));
    }

    /// The token of an acquire that `tally` says was won.
    pub(crate) fn token(&self, tally: &Tally, proposal: u64) -> Token {
        let stored = |node| self.0.iter().find(|other| other.0 == node).map_or(proposal, |at| at.1);
        let tokens = || tally.yes.iter().map(stored);
        let agree = |token| tally.yes.iter().filter(|node| stored(*node) == token).collect();
        match tokens().find(|token| tally.carries(agree(*token))) {
            Some(token) => Token::Safe(token),
            None => Token::Unrecorded(tokens().fold(proposal, u64::max), tally.yes),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// One acquire: a client, its clock, the nodes that ran each round, and those that were heard.
    #[derive(Clone, Debug)]
    struct Attempt {
        client: usize,
        clock: u64,
        ran: [u16; 2],
        heard: [u16; 2],
    }

    fn attempts() -> impl Strategy<Value = Vec<Attempt>> {
        let most = || (any::<u16>(), any::<u16>()).prop_map(|(a, b)| a | b);
        let attempt = (0..4_usize, 0..30_u64, [most(), most()], [most(), most()])
            .prop_map(|(client, clock, ran, heard)| Attempt { client, clock, ran, heard });
        prop::collection::vec(attempt, 1..60)
    }

    /// Plays an attempt against the nodes' counters as the scripts would, and returns its token.
    fn play(attempt: &Attempt, proposer: &Proposer, counters: &mut [u64]) -> Option<u64> {
        let mut tally = Tally::new(counters.len());
        let granted = NodeSet(attempt.ran[0]) & NodeSet::first(counters.len());
        let proposal = proposer.propose(Duration::from_micros(attempt.clock));
        let mut readings = Readings::default();
        for node in granted.iter() {
            counters[node] = proposal.max(counters[node] + 1);
            readings.add(node, if counters[node] == proposal { 0 } else { counters[node] });
        }
        tally.yes = granted & NodeSet(attempt.heard[0]);
        if !tally.carries(tally.yes) {
            return None;
        }
        match readings.token(&tally, proposal) {
            Token::Safe(token) => Some(token),
            Token::Unrecorded(token, voters) => {
                proposer.observe(token);
                let recorded = granted & NodeSet(attempt.ran[1]);
                recorded.iter().for_each(|node| counters[node] = counters[node].max(token));
                tally.carries(recorded & NodeSet(attempt.heard[1]) & voters).then_some(token)
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn tokens_rise_whatever_the_clocks_and_majorities(size in 1..=7_usize, attempts in attempts()) {
            let proposers: [Proposer; 4] = Default::default();
            let mut counters = vec![0; size];
            let tokens: Vec<_> = attempts.iter().filter_map(|attempt| play(attempt, &proposers[attempt.client], &mut counters)).collect();
            prop_assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
        }

        #[test]
        fn proposals_rise_and_stay_exact_in_lua(clocks: Vec<u64>) {
            let proposer = Proposer::default();
            let proposals: Vec<_> = clocks.iter().map(|secs| proposer.propose(Duration::from_secs(*secs))).collect();
            prop_assert!(proposals.is_sorted_by(|a, b| a < b));
            prop_assert!(proposals.iter().all(|proposal| (1..1 << 53).contains(proposal)));
        }
    }

    #[test]
    fn only_nodes_whose_counters_were_read_may_confirm_a_token() {
        let mut readings = Readings::default();
        [(0, 0), (1, 41), (3, 90)].into_iter().for_each(|(node, token)| readings.add(node, token));
        let mut tally = Tally::new(5);
        tally.yes = NodeSet::first(3);
        assert_eq!(readings.token(&tally, 10), Token::Unrecorded(41, NodeSet::first(3)));
    }
}
