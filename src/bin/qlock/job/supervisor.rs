//! The supervisor is `qlock`'s part in running one job, and stays until all of the job has ended.
//!
//! It sends the watcher new deadlines after each renewal, passes signals on, and serves the job's
//! checkpoints. The watcher's reports take it through these states:
//!
//! | state | meaning | field that shows it | reports that end it |
//! |---|---|---|---|
//! | starting | The watcher has its orders. | `command` is unset | `Started`, `CannotStart` |
//! | running | The command is running. | `command` | `CommandEnded`, `Stopping` |
//! | lingering | The command has ended, but its descendants may not have. | `command_ended` | `JobOver`, `Stopping` |
//! | stopping | The job is getting TERM and KILL. | `stop_cause` | `JobOver` |
//! | over | The job has ended, or could not start. | `watcher.has_job` is false | |
//!
//! If the watcher turns out to be dead before the start, one new watcher is tried.
//!
//! If the watcher dies after the start, an item of a list is killed at once. Any other job is
//! `adopted`: this process becomes its parent and sees for itself how it ends, and a new watcher
//! keeps the deadlines. If no new watcher can take over, the supervisor kills the job.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{io, mem};

use crossbeam_channel::{Receiver, never, select_biased};
use nix::sys::signal::Signal::{self, *};
use rustix::io::Errno;
use rustix::process::{Pid, getpid};

use super::lingering::note_lingering_processes;
use super::orphans;
use super::outcome::{JobEnding, JobOutcome, StopCause};
use super::running::RunningJob;
use super::spec::JobSpec;
use super::terminal::Terminal;
use super::timing::Deadlines;
use super::watcher::handle::WatcherHandle;
use super::watcher::messages::{Placement, WatcherOrder, WatcherReport};
use crate::output::trace;
use crate::system::children::reap_children;
use crate::system::clock::now;
use crate::system::signals::{INTERRUPTING, InheritedSignals, SUSPENDING};

/// The user is told if the rest of a job outlives its command by this long.
const NOTE_LINGERING_AFTER: Duration = Duration::from_secs(1);

pub struct Supervisor<'a> {
    spec: JobSpec<'a>,
    signals: &'a Receiver<Signal>,
    inherited: InheritedSignals,
    /// It is `None` for an item of a list, which shares this process with other jobs.
    terminal: Option<&'a mut Terminal>,
    watcher: &'a mut WatcherHandle,
    deadlines: Deadlines,
    /// At this time the job is stopped even if its lock is still being renewed. It comes from
    /// `--max-hold`, and is set to zero to stop an item that needs the terminal.
    time_limit: Duration,
    /// The clock tick at which the job's first watcher was born. No process of the job is older.
    born_since: u64,
    /// The pid of the job's command, once it has started.
    command: Option<Pid>,
    start_error: Option<io::Error>,
    /// How and when the command ended.
    command_ended: Option<(ExitStatus, Duration)>,
    has_noted_lingering: bool,
    /// The job, if its watcher has died and this process has become its parent.
    adopted: Option<RunningJob>,
    stop_cause: Option<StopCause>,
    interruption: Option<Signal>,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        spec: JobSpec<'a>,
        signals: &'a Receiver<Signal>,
        inherited: InheritedSignals,
        terminal: Option<&'a mut Terminal>,
        watcher: &'a mut WatcherHandle,
    ) -> Supervisor<'a> {
        Supervisor {
            spec,
            signals,
            inherited,
            terminal,
            watcher,
            deadlines: spec.timing.deadlines(spec.guard),
            time_limit: Duration::MAX,
            born_since: 0,
            command: None,
            start_error: None,
            command_ended: None,
            has_noted_lingering: false,
            adopted: None,
            stop_cause: None,
            interruption: None,
        }
    }

    /// Runs the job, and returns when all of it has ended.
    pub fn run(mut self) -> JobOutcome {
        if let Err(error) = self.spec.timing.extend_if_too_short(self.spec.guard) {
            return JobEnding::LeaseTooShort(error).into();
        }
        self.start_job();
        self.wait_for_job();
        if self.command.is_none() && self.start_error.is_none() {
            // The watcher was killed during a long wait for the lock, or exited after an earlier
            // job.
            match WatcherHandle::start(self.inherited, self.placement(), &[]) {
                Ok(watcher) => *self.watcher = watcher,
                Err(error) => return JobEnding::NoWatcher(error).into(),
            }
            self.start_job();
            self.wait_for_job();
        }
        let ending = match (self.start_error, self.stop_cause, self.command_ended) {
            (Some(error), _, _) => JobEnding::CannotStart(error),
            (None, Some(cause), _) => JobEnding::Stopped(cause),
            (None, None, Some((status, _))) => JobEnding::ByItself(status),
            (None, None, None) => JobEnding::Stopped(StopCause::WatcherDied),
        };
        JobOutcome { ending, interruption: self.interruption }
    }

    fn is_item(&self) -> bool {
        self.terminal.is_none()
    }

    fn placement(&self) -> Placement {
        match &self.terminal {
            Some(terminal) => terminal.placement(),
            None => Placement::Item,
        }
    }

    fn start_job(&mut self) {
        self.born_since = self.watcher.id.map_or(0, |id| id.born);
        self.deadlines = self.spec.timing.deadlines(self.spec.guard);
        self.time_limit = now().saturating_add(self.spec.timing.max_hold);

        let mut orders = self.spec.orders();
        orders.extend(self.deadline_orders());
        if self.spec.timing.ends_with_command {
            orders.push(WatcherOrder::EndWithCommand);
        }
        orders.push(WatcherOrder::Start(self.placement()));
        self.watcher.has_job = true;
        self.watcher.send(orders);
    }

    fn wait_for_job(&mut self) {
        let (no_reports, no_signals, no_requests) = (never(), never(), never());
        let checkpoints = self.spec.checkpoints;
        let requests = checkpoints.map_or(&no_requests, |inbox| &inbox.requests);
        while !self.is_job_over() {
            self.check_lingering();
            self.follow_lease();
            let reports = if self.watcher.has_job { &self.watcher.reports } else { &no_reports };
            // Signals stay in their channel until the job has started. The watcher may turn out to
            // be dead, and a signal that was sent to it would be lost.
            let signals = if self.command.is_some() { self.signals } else { &no_signals };
            select_biased! {
                recv(reports) -> report => match report {
                    Ok(report) => self.handle_report(report),
                    Err(_) => self.handle_death_of_watcher(),
                },
                recv(signals) -> signal => {
                    if let Ok(signal) = signal {
                        self.handle_signal(signal);
                    }
                },
                recv(requests) -> request => {
                    if let (Ok(request), Some(inbox)) = (request, checkpoints) {
                        (inbox.serve)(request);
                    }
                },
                default(self.spec.timing.poll_interval) => self.watcher.resume_if_stopped(),
            }
        }
        self.watcher.has_job = false;
        self.finish_ctrl_c_detector();
    }

    /// Looks after a job whose command has ended while other processes of it go on.
    fn check_lingering(&mut self) {
        let Some((_, ended_at)) = self.command_ended else { return };
        if let Some(terminal) = &mut self.terminal {
            terminal.reclaim_if_unused();
        }
        if !self.has_noted_lingering
            && self.stop_cause.is_none()
            && now() > ended_at + NOTE_LINGERING_AFTER
        {
            self.has_noted_lingering = true;
            let root = match self.watcher.pid {
                Some(watcher) if self.adopted.is_none() => watcher,
                _ => getpid(),
            };
            note_lingering_processes(self.spec.guard.name(), root, self.born_since);
        }
    }

    fn finish_ctrl_c_detector(&mut self) {
        if let Some(terminal) = &mut self.terminal {
            let pressed = terminal.finish_ctrl_c_detector();
            self.interruption = self.interruption.or(pressed);
        }
    }

    /// Tells whether the job is over. If this process has adopted the job, it also does the dead
    /// watcher's work: it reaps the job's processes, and kills them if no other watcher will.
    fn is_job_over(&mut self) -> bool {
        // An item must not reap, because this thread's children may be the watchers of other items.
        if !self.is_item() {
            self.handle_children();
        }
        let Some(job) = &mut self.adopted else { return !self.watcher.has_job };
        if self.stop_cause.is_some() {
            if self.watcher.has_job {
                return false;
            }
            job.kill();
            return job.is_over();
        }
        if job.is_command_our_child() || !(self.spec.timing.ends_with_command || job.is_over()) {
            return false;
        }
        // The job may have ended because the watcher stopped it. The watcher reports that before it
        // signals, but the report may still be on the way.
        self.end_watcher();
        self.stop_cause.is_none()
    }

    /// Deals with each child that has ended or stopped: the watcher, or a part of an adopted job.
    fn handle_children(&mut self) {
        for (pid, status) in reap_children() {
            if Some(pid) != self.watcher.pid {
                if let Some(job) = &mut self.adopted
                    && let Some(report) = job.handle_child(pid, status)
                {
                    self.handle_report(report);
                }
            } else if status.stopped() {
                self.watcher.resume();
            } else {
                self.watcher.pid = None;
                // The job must be adopted before the next child is reaped, or the command's exit
                // status could be missed.
                self.handle_death_of_watcher();
            }
        }
    }

    fn handle_report(&mut self, report: WatcherReport) {
        match report {
            WatcherReport::Started(pid) => {
                trace(format_args!("started the job as pid {}", pid.as_raw_pid()));
                self.command = Some(pid);
                if let Some(terminal) = &mut self.terminal {
                    terminal.handle_job_start(pid);
                }
            }
            WatcherReport::CannotStart(errno) => {
                self.start_error = Some(Errno::from_raw_os_error(errno).into());
                self.watcher.has_job = false;
            }
            // A job that is being killed is first frozen with STOP, which must not be taken for a
            // suspension by the user.
            WatcherReport::Suspended(SIGSTOP) if self.stop_cause.is_some() => {}
            WatcherReport::Suspended(signal) => self.handle_suspension(signal),
            WatcherReport::Interrupted(signal) => {
                self.interruption.get_or_insert(signal);
            }
            WatcherReport::CommandEnded(status) => {
                let status = ExitStatus::from_raw(status);
                trace(format_args!("the command ended with {status}"));
                self.command_ended = Some((status, now()));
                // The detector is in the job's group, and the job is not over until that is empty.
                self.finish_ctrl_c_detector();
            }
            WatcherReport::Stopping => {
                trace("stopping the job");
                let is_max_hold = self.time_limit <= self.deadlines.term.min(now());
                let cause = if is_max_hold { StopCause::MaxHold } else { StopCause::Lease };
                self.stop_cause.get_or_insert(cause);
            }
            WatcherReport::JobOver => self.watcher.has_job = false,
        }
    }

    fn handle_suspension(&mut self, signal: Signal) {
        if let Some(terminal) = &mut self.terminal {
            if let Some(reply) = terminal.handle_job_suspension(signal) {
                self.signal_job(reply);
            }
        } else if matches!(signal, SIGTTIN | SIGTTOU) {
            // An item never gets the terminal, so it would wait for ever.
            self.stop_cause.get_or_insert(StopCause::NeedsTerminal);
            self.time_limit = Duration::ZERO;
            self.watcher.send(self.deadline_orders());
        }
    }

    /// Ends the watcher and handles its last reports. It tells whether the watcher still had a job.
    fn end_watcher(&mut self) -> bool {
        self.watcher.kill_and_reap();
        while let Ok(report) = self.watcher.reports.recv() {
            self.handle_report(report);
        }
        mem::take(&mut self.watcher.has_job)
    }

    /// Kills the job if it is an item. Any other job is adopted, and gets a new watcher if it can.
    fn handle_death_of_watcher(&mut self) {
        if !self.end_watcher() {
            return;
        }
        let Some(command) = self.command else { return };
        if self.is_item() {
            self.stop_cause.get_or_insert(StopCause::WatcherDied);
            orphans::kill(command, self.born_since);
            return;
        }
        let born_since = self.born_since;
        let job =
            self.adopted.get_or_insert_with(|| RunningJob::new(command, getpid(), born_since));
        // If the watcher reaped the command and died before it said so, the exit status is gone.
        let can_know_status = job.is_command_our_child() || self.command_ended.is_some();
        let mut orders = vec![WatcherOrder::BornSince(born_since), WatcherOrder::TakeOver(command)];
        orders.extend(self.deadline_orders());
        if self.stop_cause.is_none()
            && can_know_status
            && let Ok(watcher) =
                WatcherHandle::start(self.inherited, Placement::Background, &orders)
        {
            *self.watcher = watcher;
            self.watcher.has_job = true;
        } else {
            self.stop_cause.get_or_insert(StopCause::WatcherDied);
        }
    }

    fn deadline_orders(&self) -> [WatcherOrder; 3] {
        [
            WatcherOrder::Grace(self.spec.timing.grace),
            WatcherOrder::KillAt(self.deadlines.kill),
            WatcherOrder::TermAt(self.deadlines.term.min(self.time_limit)),
        ]
    }

    /// Sends the watcher new deadlines if the lock has been renewed or lost.
    fn follow_lease(&mut self) {
        let renewed = self.spec.timing.renewed_deadlines(self.spec.guard, self.deadlines);
        if self.spec.guard.check().is_err() {
            // TERM is now due at once, but KILL keeps its time. What is left of the lease keeps
            // others out, so the job can still have its grace.
            if !self.deadlines.term.is_zero() {
                self.deadlines.term = Duration::ZERO;
                self.watcher.send(self.deadline_orders());
            }
        } else if let Some(renewed) = renewed {
            self.deadlines = renewed;
            self.watcher.send(self.deadline_orders());
        }
    }

    /// Deals with a signal that this process has received.
    fn handle_signal(&mut self, signal: Signal) {
        if let Some(terminal) = &mut self.terminal
            && SUSPENDING.contains(&signal)
        {
            if let Some(for_job) = terminal.handle_own_suspension(signal) {
                self.signal_job(for_job);
            }
        } else if signal != SIGCHLD {
            self.signal_job(signal);
        }
    }

    fn signal_job(&mut self, signal: Signal) {
        if signal == SIGCONT {
            // The lock may have been lost while we were suspended, and the watcher must learn that
            // before the job goes on.
            self.follow_lease();
            if let Some(terminal) = &mut self.terminal {
                terminal.prepare_to_continue();
            }
        }
        match &mut self.adopted {
            // The lock no longer protects the job, so no signal may wake it.
            Some(_) if now() >= self.deadlines.kill => {}
            Some(job) => {
                job.pass_on(signal);
                if INTERRUPTING.contains(&signal) {
                    self.interruption.get_or_insert(signal);
                }
            }
            None => self.watcher.send([WatcherOrder::PassOn(signal)]),
        }
    }
}
