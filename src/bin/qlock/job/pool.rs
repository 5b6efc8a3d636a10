//! Running many jobs at once in one process, for `each`.
//!
//! Each job has a watcher to itself, which is used again for a later job. The jobs have no input
//! and no terminal, and one thread passes this process's signals on to all of them.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, unbounded};
use nix::sys::signal::Signal::{self, SIGCONT, SIGTSTP};

use super::outcome::{JobEnding, JobOutcome};
use super::spec::JobSpec;
use super::supervisor::Supervisor;
use super::watcher::handle::WatcherHandle;
use super::watcher::messages::Placement;
use crate::system::children::adopt_orphans;
use crate::system::signals::{InheritedSignals, Signals, raise_unblocked};
use crate::system::threads::lock_mutex;

/// The longest that this process puts off its own suspension, so that the jobs are suspended first.
const SUSPEND_TIMEOUT: Duration = Duration::from_secs(1);

pub struct JobPool {
    inherited: InheritedSignals,
    state: Mutex<PoolState>,
}

#[derive(Default)]
struct PoolState {
    idle_watchers: Vec<WatcherHandle>,
    /// Each running job has one channel, and the job's supervisor passes on the signals that are
    /// sent there.
    signal_senders: Vec<Sender<Signal>>,
    /// The signal that closed the pool, after which no more jobs start.
    closed_by: Option<Signal>,
}

impl JobPool {
    pub fn new(signals: &Signals) -> JobPool {
        // If a watcher dies, this process must become its job's parent in order to find the job.
        adopt_orphans();
        signals.expect_job();
        JobPool { inherited: signals.inherited, state: Mutex::default() }
    }

    /// Runs a job to its end. If the pool is closed, it returns the signal that closed it.
    pub fn run(&self, spec: JobSpec<'_>) -> Result<JobOutcome, Signal> {
        let (sender, signals) = unbounded();
        let idle_watcher = {
            let mut state = lock_mutex(&self.state);
            if let Some(signal) = state.closed_by {
                return Err(signal);
            }
            state.signal_senders.push(sender.clone());
            state.idle_watchers.pop()
        };
        let watcher = match idle_watcher {
            Some(watcher) => Ok(watcher),
            None => WatcherHandle::start(self.inherited, Placement::Item, &[]),
        };
        let (outcome, watcher) = match watcher {
            Ok(mut watcher) => {
                let supervisor =
                    Supervisor::new(spec, &signals, self.inherited, None, &mut watcher);
                (supervisor.run(), Some(watcher))
            }
            Err(error) => (JobEnding::NoWatcher(error).into(), None),
        };
        let mut state = lock_mutex(&self.state);
        state.signal_senders.retain(|other| !other.same_channel(&sender));
        state.idle_watchers.extend(watcher);
        Ok(outcome)
    }

    /// Sends a signal to each running job.
    pub fn pass_on(&self, signal: Signal) {
        for sender in &lock_mutex(&self.state).signal_senders {
            let _ = sender.send(signal);
        }
    }

    /// Lets no more jobs start. Those that are running go on.
    pub fn close(&self, signal: Signal) {
        lock_mutex(&self.state).closed_by.get_or_insert(signal);
    }

    /// Suspends the jobs, and then this process by `signal`. When this process is continued, it
    /// continues the jobs too and returns.
    pub fn suspend(&self, signal: Signal) {
        self.pass_on(SIGTSTP);
        let began = Instant::now();
        loop {
            let all_have_it = lock_mutex(&self.state).signal_senders.iter().all(Sender::is_empty);
            // A supervisor that has taken the signal still needs a moment to tell its watcher.
            thread::sleep(Duration::from_millis(20));
            if all_have_it || began.elapsed() > SUSPEND_TIMEOUT {
                break;
            }
        }
        raise_unblocked(signal);
        self.pass_on(SIGCONT);
    }
}
