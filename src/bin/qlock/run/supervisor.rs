//! Staying with a job until all of it has ended: `qlock` follows the lease and the terminal, and
//! tells the watcher.

use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use crossbeam_channel::{never, select_biased};
use nix::sys::signal::Signal::{self, *};
use quorumlock::LockGuard;
use rustix::io::Errno;
use rustix::process::{Pid, getpid};

use super::job::{Job, reap};
use super::line::{Order, Report};
use super::schedule::{Deadlines, Timing, now};
use super::terminal::Terminal;
use super::watcher::Watcher;
use crate::output::{note, trace};
use crate::signals::{STOPPING, Signals};

/// How long the rest of a job may outlive the first process before a user at a terminal is told.
const LINGERING: Duration = Duration::from_secs(1);

pub enum Ending {
    /// The job ended by itself, and its first process with this status.
    Own(ExitStatus),
    /// It never ran.
    Refused(io::Error),
    /// It never ran, because its watcher was dead.
    Unstarted,
    Stopped(Stop),
}

/// Why we ended a job.
#[derive(Clone, Copy)]
pub enum Stop {
    Lease,
    MaxHold,
    /// Its watcher died, and no other could take over.
    Unwatched,
}

pub struct Supervisor<'a> {
    guard: &'a LockGuard,
    timing: Timing,
    signals: &'a Signals,
    terminal: &'a mut Terminal,
    watcher: &'a mut Watcher,
    deadlines: Deadlines,
    max_hold_ends: Duration,
    first: Option<Pid>,
    /// When the watcher that started the job was born.
    since: u64,
    /// The job, once its watcher has died and we are its parent.
    adopted: Option<Job>,
    stop: Option<Stop>,
    refusal: Option<io::Error>,
    /// How and when the first process ended.
    ended: Option<(ExitStatus, Duration)>,
}

/// The clock is read first, so a pause between the two readings can only make the deadlines early.
pub fn deadlines(guard: &LockGuard, timing: Timing) -> Deadlines {
    timing.deadlines(now() + guard.remaining())
}

impl<'a> Supervisor<'a> {
    /// The `watcher` has been told what to run.
    pub fn start(
        guard: &'a LockGuard,
        timing: Timing,
        signals: &'a Signals,
        terminal: &'a mut Terminal,
        watcher: &'a mut Watcher,
    ) -> Supervisor<'a> {
        signals.expect_job();
        watcher.has_job = true;
        let supervisor = Supervisor {
            guard,
            timing,
            signals,
            terminal,
            since: watcher.born,
            watcher,
            deadlines: deadlines(guard, timing),
            max_hold_ends: now().saturating_add(timing.max_hold),
            first: None,
            adopted: None,
            stop: None,
            refusal: None,
            ended: None,
        };
        let scope = timing.ends_with_first.then_some(Order::EndWithFirst);
        let start = Order::Start(supervisor.terminal.place());
        supervisor.watcher.tell(supervisor.schedule().into_iter().chain(scope).chain([start]));
        supervisor
    }

    pub fn wait(mut self) -> Ending {
        let (mut is_telling, none) = (io::stderr().is_terminal(), never());
        while !self.is_over() {
            if let Some((_, at)) = self.ended {
                self.terminal.reclaim_if_unused();
                if is_telling && now() > at + LINGERING {
                    is_telling = false;
                    note("keeping the lock until the rest of the job has ended");
                }
            }
            self.follow_the_lease();
            select_biased! {
                recv(if self.watcher.has_job { &self.watcher.reports } else { &none }) -> report => match report {
                    Ok(report) => self.hear(report),
                    Err(_) => self.replace_watcher(),
                },
                recv(self.signals.received) -> signal => signal.into_iter().for_each(|signal| self.pass_on(signal)),
                default(self.timing.tick) => {}
            }
        }
        self.watcher.has_job = false;
        match (self.refusal, self.stop, self.ended) {
            (Some(error), ..) => Ending::Refused(error),
            _ if self.first.is_none() => Ending::Unstarted,
            (_, None, Some((status, _))) => Ending::Own(status),
            (_, stop, _) => Ending::Stopped(stop.unwrap_or(Stop::Unwatched)),
        }
    }

    fn is_over(&mut self) -> bool {
        for (pid, status) in reap() {
            if Some(pid) != self.watcher.pid {
                let report = self.adopted.as_mut().and_then(|job| job.hear(pid, status));
                report.into_iter().for_each(|report| self.hear(report));
            } else if status.stopped() {
                self.watcher.wake();
            } else {
                self.watcher.pid = None;
                // Its children are ours now, and must be known before the next of them is reaped.
                self.replace_watcher();
            }
        }
        let Some(job) = &mut self.adopted else { return !self.watcher.has_job };
        match (self.stop, self.watcher.has_job) {
            (Some(_), true) => false,
            (Some(_), false) => {
                job.kill();
                job.is_over(false)
            }
            (None, _) => {
                let is_over =
                    !job.is_pinned() && (self.timing.ends_with_first || job.is_over(false));
                // The watcher reports before it signals, but its report may still be on the way.
                if is_over {
                    self.hear_last_reports();
                }
                is_over && self.stop.is_none()
            }
        }
    }

    fn hear(&mut self, report: Report) {
        match report {
            Report::Started(first) => {
                trace(format_args!("started the job as pid {}", first.as_raw_pid()));
                self.first = Some(first);
                self.terminal.job_started(first);
            }
            Report::Refused(errno) => {
                self.refusal = Some(Errno::from_raw_os_error(errno).into());
                self.watcher.has_job = false;
            }
            // A job that is being killed is frozen first.
            Report::Stopped(SIGSTOP) if self.stop.is_some() => {}
            Report::Stopped(signal) => {
                let next = self.terminal.job_stopped(signal);
                self.steer(next);
            }
            Report::Ended(status) => {
                let status = ExitStatus::from_raw(status);
                trace(format_args!("the command ended with {status}"));
                self.ended = Some((status, now()));
            }
            Report::Acted => {
                trace("stopping the job");
                let is_max_hold = self.max_hold_ends <= self.deadlines.term.min(now());
                self.stop.get_or_insert(if is_max_hold { Stop::MaxHold } else { Stop::Lease });
            }
            Report::Over => self.watcher.has_job = false,
        }
    }

    /// Ends the watcher, and tells whether it still had a job.
    fn hear_last_reports(&mut self) -> bool {
        self.watcher.bury();
        self.watcher.reports.clone().iter().for_each(|report| self.hear(report));
        std::mem::take(&mut self.watcher.has_job)
    }

    /// A watcher has died. We are the job's parent in its place, and a new one keeps the deadlines.
    fn replace_watcher(&mut self) {
        let had_job = self.hear_last_reports();
        let Some(first) = self.first.filter(|_| had_job) else { return };
        let job = self.adopted.get_or_insert_with(|| Job::new(first, getpid(), self.since));
        let can_go_on = self.stop.is_none() && (job.is_pinned() || self.ended.is_some());
        let guard = [Order::Since(self.since), Order::Guard(first)];
        let orders: Vec<_> = guard.into_iter().chain(self.schedule()).collect();
        match can_go_on
            .then(|| Watcher::start(self.signals.inherited, true, &orders).ok())
            .flatten()
        {
            Some(watcher) => {
                *self.watcher = watcher;
                self.watcher.has_job = true;
            }
            None => drop(self.stop.get_or_insert(Stop::Unwatched)),
        }
    }

    fn schedule(&self) -> [Order; 3] {
        [
            Order::Grace(self.timing.grace),
            Order::KillAt(self.deadlines.kill),
            Order::TermAt(self.deadlines.term.min(self.max_hold_ends)),
        ]
    }

    fn follow_the_lease(&mut self) {
        let latest = deadlines(self.guard, self.timing);
        if self.guard.check().is_err() {
            // What is left of the lease still keeps others out, so the job gets its grace.
            if !std::mem::take(&mut self.deadlines.term).is_zero() {
                self.watcher.tell(self.schedule());
            }
        } else if latest.kill > self.deadlines.kill + self.timing.tick {
            self.deadlines = latest;
            self.watcher.tell(self.schedule());
        }
    }

    fn pass_on(&mut self, signal: Signal) {
        let next = match signal {
            SIGCHLD => None,
            _ if STOPPING.contains(&signal) => self.terminal.stop_asked(signal),
            _ => Some(signal),
        };
        self.steer(next);
    }

    fn steer(&mut self, signal: Option<Signal>) {
        let Some(signal) = signal else { return };
        if signal == SIGCONT {
            // We may have been stopped for any time, so the lease comes first.
            self.follow_the_lease();
            self.terminal.resume();
        }
        match &mut self.adopted {
            Some(_) if now() >= self.deadlines.kill => {}
            Some(job) => job.pass_on(signal),
            None => self.watcher.tell([Order::PassOn(signal)]),
        }
    }
}
