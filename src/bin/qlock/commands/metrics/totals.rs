//! Counting the jobs' runs for `metrics`. The items of a list are summed, so memory does not grow
//! with them.

use std::collections::BTreeMap;
use std::time::SystemTime;

use quorumlock::{History, PastRun, RunState};

#[derive(Default)]
pub struct RecordTotals {
    pub jobs: BTreeMap<Vec<u8>, RunCounts>,
    pub lists: BTreeMap<Vec<u8>, RunCounts>,
}

/// The counts for one job, or for all the items of one list.
#[derive(Default)]
pub struct RunCounts {
    pub records: usize,
    /// How many of the jobs have a run that has ended.
    pub ended: usize,
    /// How many of the jobs succeeded in their newest run that has ended. A job counts as `failed`
    /// if that run did not succeed, and as neither if it was forgotten or no run has ended.
    pub succeeded: usize,
    pub failed: usize,
    pub running: usize,
    pub oldest_running: Option<SystemTime>,
    pub last_success: Option<SystemTime>,
}

impl RecordTotals {
    pub fn add(&mut self, history: &History) {
        let counts = match history.list() {
            Some(list) => self.lists.entry(list.to_vec()).or_default(),
            None => self.jobs.entry(history.name().to_vec()).or_default(),
        };
        counts.records += 1;
        counts.last_success =
            counts.last_success.max(history.last_success().and_then(PastRun::ended));
        for run in history.runs() {
            if run.state() == RunState::Running {
                counts.running += 1;
                if counts.oldest_running.is_none_or(|oldest| run.started() < oldest) {
                    counts.oldest_running = Some(run.started());
                }
                continue;
            }
            match run.state() {
                _ if run.is_forgotten() => {}
                RunState::Succeeded => counts.succeeded += 1,
                _ => counts.failed += 1,
            }
            counts.ended += 1;
            break;
        }
    }
}
