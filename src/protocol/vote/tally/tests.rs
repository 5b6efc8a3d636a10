use proptest::prelude::*;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cast {
    Yes,
    Retaken,
    No,
    Failed,
}

/// Each node's vote and whether it is in quarantine, in the order of arrival.
fn votes() -> impl Strategy<Value = Vec<(Cast, bool)>> {
    let cast = prop_oneof![4 => Just(Cast::Yes), 1 => Just(Cast::Retaken), 2 => Just(Cast::No), 2 => Just(Cast::Failed)];
    prop::collection::vec((cast, prop::bool::weighted(0.15)), 1..=15)
}

fn tally(votes: &[(Cast, bool)], arrived: usize, is_for_valid_lock: bool) -> Tally {
    let nodes = |test: fn(Cast, bool) -> bool| {
        (0..arrived).filter(|n| test(votes[*n].0, votes[*n].1)).collect()
    };
    Tally {
        yes: nodes(|cast, _| matches!(cast, Cast::Yes | Cast::Retaken)),
        retaken: nodes(|cast, _| cast == Cast::Retaken),
        no: nodes(|cast, _| cast == Cast::No),
        failed: nodes(|cast, _| cast == Cast::Failed),
        quarantined: nodes(|cast, is_quarantined| is_quarantined && cast != Cast::Failed),
        is_for_valid_lock,
        ..Tally::new(votes.len())
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn an_early_outcome_is_the_one_that_all_votes_would_give(votes in votes(), is_for_valid_lock: bool) {
        let whole = tally(&votes, votes.len(), is_for_valid_lock);
        prop_assert!(whole.acquired().is_some() && whole.extended().is_some());
        prop_assert!(whole.released().is_some() && whole.has_majority().is_some());
        for early in (0..votes.len()).map(|arrived| tally(&votes, arrived, is_for_valid_lock)) {
            prop_assert_eq!(early.acquired().or(whole.acquired()), whole.acquired());
            prop_assert_eq!(early.extended().or(whole.extended()), whole.extended());
            prop_assert_eq!(early.released().or(whole.released()), whole.released());
            prop_assert_eq!(early.has_majority().or(whole.has_majority()), whole.has_majority());
        }
    }

    #[test]
    fn a_win_takes_more_than_half_of_the_configured_nodes(votes in votes(), is_for_valid_lock: bool) {
        let grants = |counts: fn(bool) -> bool| {
            votes.iter().filter(|(cast, is_quarantined)| matches!(cast, Cast::Yes | Cast::Retaken) && counts(*is_quarantined)).count()
        };
        let enough = 2 * grants(|is_quarantined| !is_quarantined) > votes.len() || (is_for_valid_lock && grants(|_| true) == votes.len());
        let whole = tally(&votes, votes.len(), is_for_valid_lock);
        prop_assert_eq!(whole.acquired() == Some(Acquired::Won), enough);
        prop_assert!(enough || whole.extended() != Some(Ownership::Confirmed));
    }

    /// The first holder has a majority. Any of its nodes may restart empty, or all.
    #[test]
    fn a_second_holder_never_wins(size in 1..=15_usize, first: u16, restarted: u16, silent: u16) {
        let all = NodeSet::first(size);
        let first = NodeSet(first) & all | NodeSet::first(size / 2 + 1);
        let restarted = NodeSet(restarted) & all;
        let silent = NodeSet(silent) & NodeSet(silent >> 1) & all;
        let second = Tally {
            yes: ((all - first) | restarted) - silent,
            no: first - restarted - silent,
            failed: silent,
            quarantined: restarted - silent,
            ..Tally::new(size)
        };
        prop_assert_ne!(second.acquired(), Some(Acquired::Won));
    }
}

#[test]
fn three_of_five_decide_without_the_other_two() {
    let three = |cast| tally(&[(cast, false); 5], 3, false);
    assert_eq!(three(Cast::Yes).acquired(), Some(Acquired::Won));
    assert_eq!(three(Cast::No).acquired(), Some(Acquired::Refused));
    assert_eq!(three(Cast::Failed).acquired(), Some(Acquired::Unavailable));
    assert_eq!(three(Cast::Yes).extended(), Some(Ownership::Confirmed));
    assert_eq!(three(Cast::Retaken).extended(), Some(Ownership::Lost));
    assert_eq!(three(Cast::Yes).released(), Some(Ownership::Confirmed));
    assert_eq!(three(Cast::No).released(), Some(Ownership::Lost));
}
