//! Running many jobs at once in one process, for `each`.
//!
//! Each job has a watcher to itself, which stays for the next job. The jobs have no input and no
//! terminal, and one thread passes this process's signals on to all of them.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, unbounded};
use nix::sys::signal::Signal::{self, SIGCONT, SIGTSTP};

use super::job::adopt_orphans;
use super::orphans;
use super::outcome::{Ending, Outcome};
use super::schedule::Timing;
use super::supervisor::Post;
use super::task::Task;
use super::watcher::Watcher;
use crate::signals::{Inherited, Signals, suffer};

/// How long a suspension waits for the jobs to be told first.
const TELLING: Duration = Duration::from_secs(1);

pub struct Crew {
    timing: Timing,
    inherited: Inherited,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<Watcher>,
    /// Where each running job takes its signals.
    inboxes: Vec<Sender<Signal>>,
    /// The signal after which no job starts.
    closed_by: Option<Signal>,
}

impl Crew {
    pub fn new(timing: Timing, signals: &Signals) -> Crew {
        // If a watcher dies, its job comes to us.
        adopt_orphans();
        signals.expect_job();
        Crew { timing, inherited: signals.inherited, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a job to its end, or returns the signal that has closed the crew.
    pub fn run(&self, task: Task<'_>) -> Result<Outcome, Signal> {
        let (inbox, signals) = unbounded();
        let idle = {
            let mut state = self.state();
            if let Some(signal) = state.closed_by {
                return Err(signal);
            }
            state.inboxes.push(inbox.clone());
            state.idle.pop()
        };
        let Crew { timing, inherited, .. } = *self;
        let mut watcher = idle.map_or_else(|| Watcher::start(inherited, true, &[]), Ok);
        let outcome = match &mut watcher {
            Ok(watcher) => Post { timing, signals: &signals, inherited, terminal: None, watcher }
                .supervise(task),
            Err(error) => {
                let error = std::io::Error::other(error.to_string());
                Outcome { ending: Ending::Unwatched(error), interruption: None }
            }
        };
        let mut state = self.state();
        state.inboxes.retain(|other| !other.same_channel(&inbox));
        state.idle.extend(watcher);
        Ok(outcome)
    }

    /// Sends a signal to each running job.
    pub fn pass_on(&self, signal: Signal) {
        for inbox in &self.state().inboxes {
            let _ = inbox.send(signal);
        }
    }

    /// From now on no job starts. Those that are running go on.
    pub fn close(&self, signal: Signal) {
        self.state().closed_by.get_or_insert(signal);
    }

    /// Suspends the jobs, and then this process by `signal`. It returns when all go on.
    pub fn suspend(&self, signal: Signal) {
        self.pass_on(SIGTSTP);
        let began = Instant::now();
        loop {
            let all_have_it = self.state().inboxes.iter().all(Sender::is_empty);
            thread::sleep(Duration::from_millis(20));
            if all_have_it || began.elapsed() > TELLING {
                break;
            }
        }
        suffer(signal);
        self.pass_on(SIGCONT);
    }

    /// The main thread must call it now and then, because orphans become that thread's children.
    pub fn reap(&self) {
        orphans::reap();
    }
}
