//! Running one job that has this process's signals and terminal to itself, for `run` and `flock`.

use std::ffi::OsStr;

use nix::sys::signal::Signal;

use super::outcome::JobOutcome;
use super::spec::JobSpec;
use super::supervisor::Supervisor;
use super::terminal::Terminal;
use super::watcher::handle::WatcherHandle;
use crate::cli::lock::LockOptions;
use crate::cli::nodes::NodeOptions;
use crate::client::connect::{ClosingClient, connect};
use crate::client::request::{LockPurpose, LockRequest};
use crate::exit::{Exit, Failure};
use crate::system::children::adopt_orphans;
use crate::system::signals::Signals;

/// This has all that a job needs. It is made before the lock is taken, so that the job can start at
/// once.
pub struct JobRunner {
    client: ClosingClient,
    signals: Signals,
    pub terminal: Terminal,
    watcher: WatcherHandle,
    fatal_signal: Option<i32>,
}

impl JobRunner {
    pub fn prepare(nodes: &NodeOptions) -> Result<JobRunner, Failure> {
        let signals = Signals::take_over()?;
        let terminal = Terminal::find();
        // If the watcher dies, this process must become the job's parent in order to find the job.
        adopt_orphans();
        let watcher = WatcherHandle::start(signals.inherited, terminal.placement(), &[])?;
        let client = connect(nodes)?;
        Ok(JobRunner { client, signals, terminal, watcher, fatal_signal: None })
    }

    pub fn request<'a>(&'a self, options: &'a LockOptions, program: &'a OsStr) -> LockRequest<'a> {
        LockRequest {
            client: &self.client,
            options,
            purpose: LockPurpose::Job(program),
            signals: &self.signals,
        }
    }

    /// Runs the job, and returns when all of it has ended.
    pub fn run(&mut self, spec: JobSpec<'_>) -> JobOutcome {
        self.signals.expect_job();
        let supervisor = Supervisor::new(
            spec,
            &self.signals.received,
            self.signals.inherited,
            Some(&mut self.terminal),
            &mut self.watcher,
        );
        let outcome = supervisor.run();
        self.terminal.reclaim();
        self.fatal_signal = outcome.fatal_signal();
        outcome
    }

    /// Closes the client, ends the watcher, and returns `exit`. If Ctrl-C ended the job, it may end
    /// this process by INT, so call it only after the lock is released.
    pub fn finish(self, exit: Exit) -> Exit {
        drop((self.client, self.watcher));
        if self.fatal_signal == Some(Signal::SIGINT as i32) && exit.is_ok() {
            self.terminal.pass_interrupt_to_shell();
        }
        exit
    }
}
