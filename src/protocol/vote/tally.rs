//! Counting votes.

use super::set::NodeSet;

/// How the nodes have voted on one request so far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tally {
    /// Every configured node. A majority is of these, never of those that answered.
    all: NodeSet,
    /// Whether the request is about a lock that is known to be valid. No newcomer can have won such a
    /// lock on nodes in quarantine, so their lack of its key is no loss, and a yes from all is enough.
    pub(crate) is_for_valid_lock: bool,
    pub(crate) yes: NodeSet,
    pub(crate) no: NodeSet,
    pub(crate) failed: NodeSet,
    /// Not asked, because they never had the key.
    pub(crate) unasked: NodeSet,
    /// Those of `yes` that had lost the key and took it again.
    pub(crate) retaken: NodeSet,
    /// Those that answered, but may have forgotten locks in a restart.
    pub(crate) suspect: NodeSet,
    /// Those that answered, and have not been filled since they lost their data.
    pub(crate) unfilled: NodeSet,
    /// Those that answered, and may evict any key.
    pub(crate) evicting: NodeSet,
    /// Those of `no` that have the claim's tombstone.
    pub(crate) buried: NodeSet,
    /// Those of `no` that have parked the acquire, and those that have published that they ran it.
    pub(crate) parked: NodeSet,
    pub(crate) ran: NodeSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Acquired {
    Won,
    Busy,
    Unavailable,
}

/// Whether a lock that was granted is still held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Held,
    Lost,
    Unknown,
}

impl Tally {
    pub(crate) fn new(size: usize) -> Tally {
        let none = NodeSet::default();
        Tally {
            all: NodeSet::first(size),
            is_for_valid_lock: false,
            yes: none,
            no: none,
            failed: none,
            unasked: none,
            retaken: none,
            suspect: none,
            unfilled: none,
            evicting: none,
            buried: none,
            parked: none,
            ran: none,
        }
    }

    pub(crate) fn pending(&self) -> NodeSet {
        self.all - self.yes - self.no - self.failed - self.unasked
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.pending().is_empty()
    }

    /// The tally if no more votes came.
    pub(crate) fn closed(&self) -> Tally {
        Tally { failed: self.failed | self.pending(), ..*self }
    }

    /// The tally in which a parked acquire that has run is a yes.
    ///
    /// It counts only once the node's lane has had its reply. Until then the lane may give up, and undo it.
    pub(crate) fn unparked(&self) -> Tally {
        let ran = self.ran & self.parked;
        Tally { yes: self.yes | ran, no: self.no - ran, ..*self }
    }

    pub(crate) fn majority(&self) -> usize {
        self.all.len() / 2 + 1
    }

    pub(crate) fn is_majority(&self, nodes: NodeSet) -> bool {
        nodes.len() >= self.majority()
    }

    /// Whether the other nodes could still make a majority.
    pub(crate) fn can_spare(&self, nodes: NodeSet) -> bool {
        self.is_majority(self.all - nodes)
    }

    /// Whether the word of these nodes is enough to hold a lock.
    pub(crate) fn carries(&self, nodes: NodeSet) -> bool {
        self.is_majority(nodes - self.suspect) || (self.is_for_valid_lock && nodes == self.all)
    }

    /// Whether a line of a record that a majority ever had must be among the answers.
    pub(crate) fn has_whole_record(&self) -> bool {
        let has_all = self.yes == self.all && self.evicting.is_empty();
        has_all || !self.can_spare(self.yes - self.unfilled - self.evicting)
    }

    /// The nodes that may lack the key only because they have forgotten it.
    fn excused(&self) -> NodeSet {
        if self.is_for_valid_lock { self.suspect - self.buried } else { NodeSet::default() }
    }

    fn may_carry(&self) -> bool {
        self.carries(self.yes | self.pending())
    }

    /// Whether a majority is up, once that is certain.
    pub(crate) fn reached(&self) -> Option<bool> {
        match self.is_majority(self.yes) {
            true => Some(true),
            false => (!self.is_majority(self.yes | self.pending())).then_some(false),
        }
    }

    /// The outcome of an acquire, once it is certain.
    pub(crate) fn acquired(&self) -> Option<Acquired> {
        let answered = self.yes | self.no;
        if self.carries(self.yes) {
            Some(Acquired::Won)
        } else if self.may_carry() {
            None
        } else if self.is_majority(answered) && !self.no.is_empty() {
            Some(Acquired::Busy)
        } else if self.is_majority(answered | self.pending()) && !self.is_complete() {
            None
        } else {
            Some(Acquired::Unavailable)
        }
    }

    /// Whether the outcome of an acquire is certain.
    pub(crate) fn is_decided(&self) -> bool {
        self.acquired().is_some()
    }

    /// Whether a majority has answered an acquire, and its refusals have kept it from winning so far.
    pub(crate) fn is_split(&self) -> bool {
        self.closed().acquired() == Some(Acquired::Busy)
    }

    /// The outcome of an extend, once it is certain.
    pub(crate) fn extended(&self) -> Option<Standing> {
        let had_lost_it = (self.no | self.retaken) - self.excused();
        if self.is_majority(had_lost_it) {
            Some(Standing::Lost)
        } else if self.is_majority(had_lost_it | self.pending()) {
            None
        } else if self.carries(self.yes) {
            Some(Standing::Held)
        } else {
            (!self.may_carry()).then_some(Standing::Unknown)
        }
    }

    /// The outcome of a release, once it is certain. `Held` means held until then, and now free.
    pub(crate) fn released(&self) -> Option<Standing> {
        let (answered, without_it) =
            (self.yes | self.no, (self.no - self.excused()) | self.unasked);
        if self.is_majority(without_it) {
            Some(Standing::Lost)
        } else if self.is_majority(answered) && !self.is_majority(without_it | self.pending()) {
            Some(Standing::Held)
        } else if !self.is_complete() {
            None
        } else if self.is_majority(answered | self.unasked) && !answered.is_empty() {
            Some(Standing::Held)
        } else {
            Some(Standing::Unknown)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Cast {
        Yes,
        Retaken,
        No,
        Failed,
    }

    /// Each node's vote and whether it is suspect, in the order of arrival.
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
            suspect: nodes(|cast, suspect| suspect && cast != Cast::Failed),
            is_for_valid_lock,
            ..Tally::new(votes.len())
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_early_verdict_is_the_one_that_all_votes_would_give(votes in votes(), unanimity: bool) {
            let whole = tally(&votes, votes.len(), unanimity);
            prop_assert!(whole.acquired().is_some() && whole.extended().is_some());
            prop_assert!(whole.released().is_some() && whole.reached().is_some());
            for early in (0..votes.len()).map(|arrived| tally(&votes, arrived, unanimity)) {
                prop_assert_eq!(early.acquired().or(whole.acquired()), whole.acquired());
                prop_assert_eq!(early.extended().or(whole.extended()), whole.extended());
                prop_assert_eq!(early.released().or(whole.released()), whole.released());
                prop_assert_eq!(early.reached().or(whole.reached()), whole.reached());
            }
        }

        #[test]
        fn a_win_takes_more_than_half_of_the_configured_nodes(votes in votes(), unanimity: bool) {
            let grants = |counts: fn(bool) -> bool| {
                votes.iter().filter(|(cast, suspect)| matches!(cast, Cast::Yes | Cast::Retaken) && counts(*suspect)).count()
            };
            let enough = 2 * grants(|suspect| !suspect) > votes.len() || (unanimity && grants(|_| true) == votes.len());
            let whole = tally(&votes, votes.len(), unanimity);
            prop_assert_eq!(whole.acquired() == Some(Acquired::Won), enough);
            prop_assert!(enough || whole.extended() != Some(Standing::Held));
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
                suspect: restarted - silent,
                ..Tally::new(size)
            };
            prop_assert_ne!(second.acquired(), Some(Acquired::Won));
        }
    }

    #[test]
    fn three_of_five_decide_without_the_other_two() {
        let three = |cast| tally(&[(cast, false); 5], 3, false);
        assert_eq!(three(Cast::Yes).acquired(), Some(Acquired::Won));
        assert_eq!(three(Cast::No).acquired(), Some(Acquired::Busy));
        assert_eq!(three(Cast::Failed).acquired(), Some(Acquired::Unavailable));
        assert_eq!(three(Cast::Yes).extended(), Some(Standing::Held));
        assert_eq!(three(Cast::Retaken).extended(), Some(Standing::Lost));
        assert_eq!(three(Cast::Yes).released(), Some(Standing::Held));
        assert_eq!(three(Cast::No).released(), Some(Standing::Lost));
    }
}
