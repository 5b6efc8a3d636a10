//! The jobs' records, boiled down for `metrics`. The items of a list are summed, so memory does not grow with them.

use std::collections::BTreeMap;
use std::time::SystemTime;

use quorumlock::{History, PastRun, RunState};

#[derive(Default)]
pub struct Tally {
    pub jobs: BTreeMap<Vec<u8>, Sum>,
    pub lists: BTreeMap<Vec<u8>, Sum>,
}

/// One job, or all the items of one list.
#[derive(Default)]
pub struct Sum {
    pub count: usize,
    /// How many have a run that has ended.
    pub ended: usize,
    /// Of each, only the newest such run counts, and not if it has been forgotten.
    pub succeeded: usize,
    pub failed: usize,
    pub running: usize,
    pub oldest_running: Option<SystemTime>,
    pub last_success: Option<SystemTime>,
}

impl Tally {
    pub fn add(&mut self, history: &History) {
        let sum = match history.list() {
            Some(list) => self.lists.entry(list.to_vec()).or_default(),
            None => self.jobs.entry(history.name().to_vec()).or_default(),
        };
        sum.count += 1;
        sum.last_success = sum.last_success.max(history.last_success().and_then(PastRun::ended));
        for run in history.runs() {
            match run.state() {
                RunState::Running => {
                    sum.running += 1;
                    sum.oldest_running =
                        sum.oldest_running.into_iter().chain([run.started()]).min();
                    continue;
                }
                _ if run.is_forgotten() => {}
                RunState::Succeeded => sum.succeeded += 1,
                _ => sum.failed += 1,
            }
            sum.ended += 1;
            break;
        }
    }
}
