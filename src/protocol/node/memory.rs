//! What a node may have forgotten, and whether its vote counts all the same.

use std::sync::Arc;
use std::time::Duration;

use crate::format::fault::Fault;
use crate::moment::Moment;

/// What to do about a server that may have forgotten a lock, because it restarted, was flushed, or
/// is a replica that took over.
///
/// Its *quarantine* is [`ClientBuilder::quarantine`](crate::ClientBuilder::quarantine). While another
/// node is out of reach, the quarantine is at least as long as the lease asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestartPolicy {
    /// Count no vote of such a server for a new lock until its quarantine is over. Guards that are
    /// valid go on.
    ///
    /// A server that has no data of ours yet needs no quarantine if its `INFO` shows that it has
    /// been a primary for that long, and has never flushed or evicted a key.
    #[default]
    Standard,
    /// The same, but a server that has no data of ours always waits, whatever its `INFO` says.
    Strict,
    /// Trust every server. This is safe when they all run with `appendfsync always`, and are never
    /// flushed or replaced.
    Off,
}

/// What is known of a node's data when it votes.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    /// When it last may have lost locks, at the latest, and how.
    pub(crate) forgot: Option<(Moment, Lapse)>,
    pub(crate) fill: Fill,
    /// The policy by which it may evict any key, a record of runs and its witness too.
    pub(crate) evicts_anything_by: Option<Arc<str>>,
}

/// How a node may have lost locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lapse {
    Started,
    TookOver,
    Emptied,
    /// The server does not say, or is not believed.
    Unknown,
}

/// How much a node has been given of what the other nodes have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Lacking,
    /// It has the long locks of every node that answers, but some do not answer.
    Partial,
    Filled,
}

/// The moments after which a node must have forgotten nothing, for its vote to count in a round.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Horizon {
    start: Moment,
    filled: Moment,
    /// Such a node may lack a lock whose lease is longer than the setting. `None` if that does not matter.
    unfilled: Option<Moment>,
}

impl Memory {
    /// That of a node which is trusted whatever happens to it.
    pub(crate) const WHOLE: Memory =
        Memory { forgot: None, fill: Fill::Filled, evicts_anything_by: None };
}

impl Horizon {
    /// For a round that starts at `start` and is about `lease`.
    pub(crate) fn of_quarantine(start: Moment, setting: Duration, lease: Duration) -> Horizon {
        Horizon { start, filled: start - setting, unfilled: Some(start - setting.max(lease)) }
    }

    /// For a round that only minds whether a node has forgotten anything after `moment`.
    pub(crate) fn at(moment: Moment) -> Horizon {
        Horizon { start: moment, filled: moment, unfilled: None }
    }

    /// How much of the node's quarantine is left, if its vote does not count.
    pub(crate) fn wait_for(self, memory: &Memory) -> Option<Duration> {
        let (forgot, _) = memory.forgot?;
        let (horizon, lacks_copies) = match (memory.fill, self.unfilled) {
            (Fill::Partial, Some(unfilled)) => (unfilled, false),
            (fill, unfilled) => (self.filled, fill == Fill::Lacking && unfilled.is_some()),
        };
        (forgot > horizon || lacks_copies).then(|| forgot.since(horizon))
    }

    /// Why the node's vote does not count, if it does not.
    pub(crate) fn doubt(self, memory: &Memory) -> Option<Fault> {
        let (left, (forgot, lapse)) = (self.wait_for(memory)?, memory.forgot?);
        let what = match lapse {
            Lapse::Started => "was started or restarted",
            Lapse::TookOver => "took over from another server",
            Lapse::Emptied => "was found without our data, as after a flush or an eviction,",
            Lapse::Unknown => "was first used, or lost its data,",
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

/// Rounded up.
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
        let forgot = Some((start - ago * SECOND, Lapse::Started));
        let horizon = Horizon::of_quarantine(start, 30 * SECOND, 100 * SECOND);
        horizon.wait_for(&Memory { forgot, fill, ..Memory::WHOLE }).map(|left| left.as_secs())
    }

    #[test]
    fn the_setting_alone_bounds_the_quarantine_of_a_node_that_is_filled() {
        assert_eq!([4, 30].map(|ago| wait(Fill::Filled, ago)), [Some(26), None]);
        assert_eq!([4, 30, 100].map(|ago| wait(Fill::Partial, ago)), [Some(96), Some(70), None]);
        assert_eq!([4, 500].map(|ago| wait(Fill::Lacking, ago)), [Some(26), Some(0)]);
    }
}
