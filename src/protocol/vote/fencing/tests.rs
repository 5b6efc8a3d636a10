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
    let mut stored_tokens = StoredTokens::default();
    for node in granted.iter() {
        counters[node] = proposal.max(counters[node] + 1);
        stored_tokens.add(node, if counters[node] == proposal { 0 } else { counters[node] });
    }
    tally.yes = granted & NodeSet(attempt.heard[0]);
    if !tally.can_hold(tally.yes) {
        return None;
    }
    match stored_tokens.token(&tally, proposal) {
        Token::Safe(token) => Some(token),
        Token::NotYetStored(token, voters) => {
            proposer.observe(token);
            let recorded = granted & NodeSet(attempt.ran[1]);
            recorded.iter().for_each(|node| counters[node] = counters[node].max(token));
            tally.can_hold(recorded & NodeSet(attempt.heard[1]) & voters).then_some(token)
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
    let mut stored_tokens = StoredTokens::default();
    [(0, 0), (1, 41), (3, 90)].into_iter().for_each(|(node, token)| stored_tokens.add(node, token));
    let mut tally = Tally::new(5);
    tally.yes = NodeSet::first(3);
    assert_eq!(stored_tokens.token(&tally, 10), Token::NotYetStored(41, NodeSet::first(3)));
}
