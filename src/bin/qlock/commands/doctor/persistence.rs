//! What a server still has after a restart.

use quorumlock::NodeReport;

#[derive(Clone, Copy, PartialEq)]
pub enum Persistence {
    /// Each write is on disk before it is answered.
    EveryWrite,
    /// A crash can lose the latest writes. A server also counts as this if it has no append-only
    /// file and does not tell whether it writes snapshots.
    Lagging,
    Nothing,
    Unknown,
}

impl Persistence {
    pub fn of(report: &NodeReport) -> Persistence {
        let is_always = report.append_fsync.as_ref().map(|fsync| fsync == "always");
        match (report.append_only, is_always, report.skips_fsync_while_saving) {
            (Some(true), Some(true), Some(false)) => Persistence::EveryWrite,
            (Some(true), Some(false), _) | (Some(true), _, Some(true)) => Persistence::Lagging,
            (Some(false), ..) if report.saves_snapshots == Some(false) => Persistence::Nothing,
            (Some(false), ..) => Persistence::Lagging,
            _ => Persistence::Unknown,
        }
    }
}
