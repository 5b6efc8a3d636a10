//! A sorted set. It is kept as a plain list, because the sets that locks use are short.

use std::ops::Range;

/// One end of a range of scores.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub(super) score: f64,
    pub(super) is_included: bool,
}

/// A member's score and name.
pub(super) type Member = (f64, Box<[u8]>);

/// The members of a set, in order of score and then of name. No score is NaN or -0.
#[derive(Clone, Debug, Default)]
pub(super) struct SortedSet(Vec<Member>);

impl SortedSet {
    pub(super) fn members(&self) -> &[Member] {
        &self.0
    }

    pub(super) fn rank(&self, name: &[u8]) -> Option<usize> {
        self.0.iter().position(|member| *member.1 == *name)
    }

    /// Sets a member's score. Returns whether the member is new.
    pub(super) fn insert(&mut self, name: &[u8], score: f64) -> bool {
        let old = self.rank(name).map(|rank| self.0.remove(rank).1);
        let is_new = old.is_none();
        // Adding 0 turns -0 into 0.
        let member = (score + 0.0, old.unwrap_or_else(|| name.into()));
        self.0.insert(self.0.partition_point(|other| *other < member), member);
        is_new
    }

    /// Removes a member, and returns whether it was one.
    pub(super) fn remove(&mut self, name: &[u8]) -> bool {
        self.rank(name).map(|rank| self.0.remove(rank)).is_some()
    }

    /// Removes the members between the bounds, and returns how many there were.
    pub(super) fn remove_between(&mut self, min: Bound, max: Bound) -> usize {
        self.0.drain(self.ranks(min, max)).count()
    }

    pub(super) fn between(&self, min: Bound, max: Bound) -> &[Member] {
        &self.0[self.ranks(min, max)]
    }

    fn ranks(&self, min: Bound, max: Bound) -> Range<usize> {
        let below = |limit: f64, or_equal: bool| {
            self.0.partition_point(|&(score, _)| score < limit || (or_equal && score == limit))
        };
        let start = below(min.score, !min.is_included);
        start..below(max.score, max.is_included).max(start)
    }
}
