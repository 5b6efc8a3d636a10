//! What a node may have forgotten, and whether its vote counts all the same.

use std::sync::Arc;
use std::time::Duration;

use crate::format::fault::Fault;
use crate::moment::Moment;

/// What is known of a node's data when it votes.
#[derive(Clone, Debug)]
pub(crate) struct DataState {
    /// The latest moment at which it may have lost locks, and how it lost them.
    pub(crate) forgot: Option<(Moment, DataLoss)>,
    pub(crate) fill: Fill,
    /// Its `maxmemory-policy`, if that may evict any key, even a job's record and its witness.
    pub(crate) evicts_anything_by: Option<Arc<str>>,
}

/// How a node may have lost locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DataLoss {
    Started,
    TookOver,
    Emptied,
    /// The server does not say, or is not believed.
    Unknown,
}

/// How far healing has come with a node. A node that loses its data starts again as `Lacking`.
///
/// | state | its vote on new locks counts | what comes next |
/// |---|---|---|
/// | `Lacking` | Not at all | `Partial` or `Filled`, once it has the copies from every node that answers |
/// | `Partial` | After the quarantine or the lease, whichever is longer | `Lacking`, when a node that did not answer is back. `Filled`, once it has enough copies. |
/// | `Filled` | After the quarantine | Nothing |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Lacking,
    /// It has the long locks of every node that answers, but some do not answer.
    Partial,
    Filled,
}

/// The moments after which a node must have forgotten nothing, for its vote to count in a round.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QuarantineRule {
    /// When the round starts.
    start: Moment,
    /// The moment for a node that is filled.
    filled: Moment,
    /// The moment for a node that is not, and so may lack a long lock. It is `None` if the round
    /// does not mind whether nodes are filled.
    unfilled: Option<Moment>,
}

impl DataState {
    /// The state of a node that has lost nothing.
    pub(crate) const INTACT: DataState =
        DataState { forgot: None, fill: Fill::Filled, evicts_anything_by: None };
}

impl QuarantineRule {
    /// Makes the rule for a round that starts at `start` and asks for `lease`. `setting` is the
    /// length of the quarantine.
    pub(crate) fn new(start: Moment, setting: Duration, lease: Duration) -> QuarantineRule {
        QuarantineRule {
            start,
            filled: start - setting,
            unfilled: Some(start - setting.max(lease)),
        }
    }

    /// Makes the rule for a round that only minds whether a node has forgotten anything after
    /// `moment`.
    pub(crate) fn since(moment: Moment) -> QuarantineRule {
        QuarantineRule { start: moment, filled: moment, unfilled: None }
    }

    /// Returns how much of the node's quarantine is left, or `None` if its vote counts. Zero means
    /// that it waits only for healing.
    pub(crate) fn time_left(self, data: &DataState) -> Option<Duration> {
        let (forgot, _) = data.forgot?;
        let (limit, lacks_copies) = match (data.fill, self.unfilled) {
            (Fill::Partial, Some(unfilled)) => (unfilled, false),
            (fill, unfilled) => (self.filled, fill == Fill::Lacking && unfilled.is_some()),
        };
        (forgot > limit || lacks_copies).then(|| forgot.since(limit))
    }

    /// Returns why the node's vote does not count, if it does not.
    pub(crate) fn fault(self, data: &DataState) -> Option<Fault> {
        let (left, (forgot, data_loss)) = (self.time_left(data)?, data.forgot?);
        let what = match data_loss {
            DataLoss::Started => "was started or restarted",
            DataLoss::TookOver => "took over from another server",
            DataLoss::Emptied => "was found without our data, as after a flush or an eviction,",
            DataLoss::Unknown => "was first used, or lost its data,",
        };
        let when = match left.is_zero() {
            true => "once it has been given the locks of the other nodes".to_owned(),
            false => format!("in {} s", whole_seconds(left)),
        };
        let ago = self.start.since(forgot).as_secs();
        let message = format!(
            "this server {what} {ago} s ago and may have forgotten locks, so its vote counts {when}"
        );
        Some(Fault::quarantine(message, left))
    }
}

/// Rounds `span` up to whole seconds, and to one at least.
pub(crate) fn whole_seconds(span: Duration) -> u128 {
    span.as_millis().div_ceil(1000).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The wait of a node that forgot `ago` seconds before a round with a lease of 100 s.
    fn wait(fill: Fill, ago: u32) -> Option<u64> {
        let start = Moment::ORIGIN + 1000 * SECOND;
        let forgot = Some((start - ago * SECOND, DataLoss::Started));
        let rule = QuarantineRule::new(start, 30 * SECOND, 100 * SECOND);
        rule.time_left(&DataState { forgot, fill, ..DataState::INTACT }).map(|left| left.as_secs())
    }

    #[test]
    fn the_setting_alone_bounds_the_quarantine_of_a_node_that_is_filled() {
        assert_eq!([4, 30].map(|ago| wait(Fill::Filled, ago)), [Some(26), None]);
        assert_eq!([4, 30, 100].map(|ago| wait(Fill::Partial, ago)), [Some(96), Some(70), None]);
        assert_eq!([4, 500].map(|ago| wait(Fill::Lacking, ago)), [Some(26), Some(0)]);
    }
}
