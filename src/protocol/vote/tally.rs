//! Counting votes. Each outcome here is given as soon as no vote that is still to come could change
//! it, so that nobody waits for the slowest node.

use super::set::NodeSet;

/// How the nodes have voted on one request so far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tally {
    /// Every configured node. A majority is of these, never of those that answered.
    all: NodeSet,
    /// Whether the request is about a lock that is known to be valid. No newcomer can have won that
    /// lock on a node in quarantine. So it is no loss if such a node lacks the key, and a yes from
    /// every node is enough even if they are all in quarantine.
    pub(crate) is_for_valid_lock: bool,
    pub(crate) yes: NodeSet,
    pub(crate) no: NodeSet,
    /// The nodes that gave an error, or no answer in time.
    pub(crate) failed: NodeSet,
    /// The nodes that were not asked, as when they never had the key.
    pub(crate) unasked: NodeSet,
    /// The nodes of `yes` that lacked the key, and took it again.
    pub(crate) retaken: NodeSet,
    /// The nodes that answered, but may have forgotten locks.
    pub(crate) quarantined: NodeSet,
    /// The nodes that answered, but have not been filled since they lost their data.
    pub(crate) unfilled: NodeSet,
    /// The nodes that answered, but may evict any key.
    pub(crate) evicting: NodeSet,
    /// The nodes of `no` that have the claim's tombstone.
    pub(crate) tombstoned: NodeSet,
    /// The nodes of `no` that have parked the acquire.
    pub(crate) parked: NodeSet,
    /// The nodes that have published a grant of the parked acquire.
    pub(crate) granted_late: NodeSet,
}

/// The outcome of an acquire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Acquired {
    Won,
    /// A majority has answered, and refusals have kept it from winning. The lock may be busy, or the
    /// vote may be split.
    Refused,
    /// Too few nodes could vote.
    Unavailable,
}

/// Whether the nodes still had a lock, when they were asked to extend or release it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Confirmed,
    Lost,
    /// Too few nodes could vote.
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
            quarantined: none,
            unfilled: none,
            evicting: none,
            tombstoned: none,
            parked: none,
            granted_late: none,
        }
    }

    /// The nodes that were asked, and are still silent.
    pub(crate) fn pending(&self) -> NodeSet {
        self.all - self.yes - self.no - self.failed - self.unasked
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.pending().is_empty()
    }

    /// The tally as it would be if the silent nodes all failed.
    pub(crate) fn without_more_votes(&self) -> Tally {
        Tally { failed: self.failed | self.pending(), ..*self }
    }

    /// The tally in which the grant of a parked acquire is a yes.
    ///
    /// Such a grant counts only once the node's lane has had the refusal that parked it. Until then
    /// the lane may time out, and undo the acquire.
    pub(crate) fn with_late_grants(&self) -> Tally {
        let granted = self.granted_late & self.parked;
        Tally { yes: self.yes | granted, no: self.no - granted, ..*self }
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

    /// Whether a yes from these nodes is enough to hold a lock. This is the rule that exclusion
    /// rests on.
    pub(crate) fn can_hold(&self, nodes: NodeSet) -> bool {
        self.is_majority(nodes - self.quarantined) || (self.is_for_valid_lock && nodes == self.all)
    }

    /// Whether the nodes that answered are sure to have, between them, every line of a job's record
    /// that a majority ever had.
    pub(crate) fn has_whole_record(&self) -> bool {
        let has_all = self.yes == self.all && self.evicting.is_empty();
        has_all || !self.can_spare(self.yes - self.unfilled - self.evicting)
    }

    /// The nodes that may lack the key only because they have forgotten it.
    fn excused(&self) -> NodeSet {
        if self.is_for_valid_lock { self.quarantined - self.tombstoned } else { NodeSet::default() }
    }

    fn may_yet_hold(&self) -> bool {
        self.can_hold(self.yes | self.pending())
    }

    /// Whether a majority has said yes, once that is certain. A quarantine makes no difference here.
    pub(crate) fn has_majority(&self) -> Option<bool> {
        if self.is_majority(self.yes) {
            Some(true)
        } else if self.is_majority(self.yes | self.pending()) {
            None
        } else {
            Some(false)
        }
    }

    pub(crate) fn is_majority_known(&self) -> bool {
        self.has_majority().is_some()
    }

    /// The outcome of an acquire, once it is certain.
    pub(crate) fn acquired(&self) -> Option<Acquired> {
        let answered = self.yes | self.no;
        if self.can_hold(self.yes) {
            Some(Acquired::Won)
        } else if self.may_yet_hold() {
            None
        } else if self.is_majority(answered) && !self.no.is_empty() {
            Some(Acquired::Refused)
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
    pub(crate) fn is_refused_so_far(&self) -> bool {
        self.without_more_votes().acquired() == Some(Acquired::Refused)
    }

    /// The outcome of an extend, once it is certain.
    pub(crate) fn extended(&self) -> Option<Ownership> {
        // If a majority lacked the key, someone else may have held the lock meanwhile. Taking the
        // key again does not mend that.
        let had_lost_it = (self.no | self.retaken) - self.excused();
        if self.is_majority(had_lost_it) {
            Some(Ownership::Lost)
        } else if self.is_majority(had_lost_it | self.pending()) {
            None
        } else if self.can_hold(self.yes) {
            Some(Ownership::Confirmed)
        } else if self.may_yet_hold() {
            None
        } else {
            Some(Ownership::Unknown)
        }
    }

    /// The outcome of a release, once it is certain.
    pub(crate) fn released(&self) -> Option<Ownership> {
        let answered = self.yes | self.no;
        let without_it = (self.no - self.excused()) | self.unasked;
        if self.is_majority(without_it) {
            Some(Ownership::Lost)
        } else if self.is_majority(answered) && !self.is_majority(without_it | self.pending()) {
            Some(Ownership::Confirmed)
        } else if !self.is_complete() {
            None
        } else if self.is_majority(answered | self.unasked) && !answered.is_empty() {
            Some(Ownership::Confirmed)
        } else {
            Some(Ownership::Unknown)
        }
    }
}

#[cfg(test)]
mod tests;
