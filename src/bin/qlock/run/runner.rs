//! Running one job, which has this process's signals and its terminal to itself.

use std::ffi::OsString;

use nix::sys::signal::Signal;
use quorumlock::LockGuard;

use super::job::adopt_orphans;
use super::line::Place;
use super::outcome::Outcome;
use super::schedule::Timing;
use super::supervisor::Post;
use super::task::Task;
use super::terminal::Terminal;
use super::watcher::Watcher;
use crate::connect::Connection;
use crate::exit::{Exit, Failure};
use crate::nodes::Nodes;
use crate::signals::Signals;
use crate::take::{Purpose, Request, Wanted};
use crate::trace::connect;

/// All that a job needs, made ready while the lock is still being taken.
pub struct Runner {
    connection: Connection,
    signals: Signals,
    timing: Timing,
    terminal: Terminal,
    watcher: Watcher,
    fatal_signal: Option<i32>,
}

impl Runner {
    pub fn prepare(nodes: &Nodes, timing: Timing) -> Result<Runner, Failure> {
        let (signals, terminal) = (Signals::take_over()?, Terminal::find());
        // If the watcher dies, the job comes to us.
        adopt_orphans();
        let watcher = Watcher::start(signals.inherited, terminal.place() != Place::Ours, &[])?;
        let connection = connect(nodes)?;
        Ok(Runner { connection, signals, timing, terminal, watcher, fatal_signal: None })
    }

    pub fn request<'a>(&'a self, wanted: &'a Wanted, program: &'a OsString) -> Request<'a> {
        Request {
            client: &self.connection.0,
            wanted,
            purpose: Purpose::Job(program),
            signals: &self.signals,
        }
    }

    /// Makes a Ctrl-C count as an interruption also when the terminal sends it to the job alone.
    pub fn watch_keys(&mut self) {
        self.terminal.watch_keys();
    }

    /// Runs the command `words` under the lock on `names`. When it returns, all of the job has ended.
    pub fn run(&mut self, words: &[OsString], names: &[OsString], guard: &LockGuard) -> Exit {
        let task = Task { words, names, guard, desk: None };
        self.run_task(task).exit(task, self.timing)
    }

    pub fn run_task(&mut self, task: Task<'_>) -> Outcome {
        self.signals.expect_job();
        let post = Post {
            timing: self.timing,
            signals: &self.signals.received,
            inherited: self.signals.inherited,
            terminal: Some(&mut self.terminal),
            watcher: &mut self.watcher,
        };
        let outcome = post.supervise(task);
        self.terminal.reclaim();
        self.fatal_signal = outcome.fatal_signal();
        outcome
    }

    /// Call it when the lock has been released.
    pub fn finish(self, exit: Exit) -> Exit {
        drop((self.connection, self.watcher));
        if self.fatal_signal == Some(Signal::SIGINT as i32) && exit.is_ok() {
            self.terminal.share_interrupt();
        }
        exit
    }
}
