//! Staying with a job until its whole group has ended.

use std::io::{self, IsTerminal};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal::{self, *};
use quorumlock::LockGuard;
use rustix::process::{Pid, WaitOptions, WaitStatus, getpgid, wait};

use super::job::Job;
use super::schedule::{Deadlines, Timing, now};
use super::terminal::Terminal;
use super::watcher::{Order, Watcher};
use crate::exit::Failure;
use crate::output::note;
use crate::signals::{STOPPING, Signals};

/// How long the rest of a group may outlive the first process before a user at a terminal is told.
const LINGERING: Duration = Duration::from_secs(1);

/// Why we ended a job.
#[derive(Clone, Copy, PartialEq)]
pub enum Stopped {
    Lease,
    MaxHold,
}

pub struct Ending {
    pub status: WaitStatus,
    pub stopped: Option<Stopped>,
}

pub struct Supervisor<'a> {
    guard: &'a LockGuard,
    timing: Timing,
    signals: &'a Signals,
    terminal: &'a mut Terminal,
    watcher: Watcher,
    job: Job,
    deadlines: Deadlines,
    max_hold_ends: Duration,
    stopped: Option<Stopped>,
    /// How and when the first process ended.
    ended: Option<(WaitStatus, Duration)>,
}

/// The clock is read first, so a pause between the two readings can only make the deadlines early.
fn deadlines(guard: &LockGuard, timing: Timing) -> Deadlines {
    timing.deadlines(now() + guard.remaining())
}

impl<'a> Supervisor<'a> {
    pub fn start(
        command: Command,
        guard: &'a LockGuard,
        timing: Timing,
        signals: &'a Signals,
        terminal: &'a mut Terminal,
        watcher: Watcher,
    ) -> Result<Supervisor<'a>, Failure> {
        // Slow nodes may have taken so much of the lease that the job would be stopped at once.
        if deadlines(guard, timing).term < now() + timing.tick {
            guard.extend(timing.lease)?;
        }
        let (deadlines, max_hold_ends) =
            (deadlines(guard, timing), now().saturating_add(timing.max_hold));
        watcher.set(Deadlines { term: deadlines.term.min(max_hold_ends), ..deadlines })?;
        signals.expect_job();
        let job = Job::start(command, &watcher, terminal, signals.first_mask, deadlines.term)
            .inspect_err(|_| {
                let _ = Order::Leave.send(&watcher.line);
            })?;
        Ok(Supervisor {
            guard,
            timing,
            signals,
            terminal,
            watcher,
            job,
            deadlines,
            max_hold_ends,
            stopped: None,
            ended: None,
        })
    }

    pub fn wait(mut self) -> Ending {
        let mut is_telling = io::stderr().is_terminal();
        loop {
            self.reap();
            if let Some((status, at)) = self.ended {
                if self.job.is_over() {
                    let _ = Order::Leave.send(&self.watcher.line);
                    self.hear_watcher();
                    return Ending { status, stopped: self.stopped };
                }
                if is_telling && now() > at + LINGERING {
                    is_telling = false;
                    note(format!(
                        "keeping the lock until the rest of process group {} has ended",
                        self.job.0.as_raw_pid()
                    ));
                }
            }
            self.follow_the_lease();
            if let Ok(signal) = self.signals.received.recv_timeout(self.timing.tick) {
                self.pass_on(signal);
            }
        }
    }

    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            let stop = status.stopping_signal().and_then(|number| Signal::try_from(number).ok());
            if pid == self.watcher.pid {
                self.replace_watcher(status);
            } else if let Some(signal) = stop.filter(|_| self.speaks_for_the_job(pid)) {
                if self.terminal.job_stopped(self.job, signal) {
                    self.resume();
                }
            } else if pid == self.job.0 {
                self.ended = Some((status, now()));
            }
        }
    }

    /// The first process does, and after it the orphans that have become our children.
    fn speaks_for_the_job(&self, pid: Pid) -> bool {
        pid == self.job.0 || (self.ended.is_some() && getpgid(Some(pid)) == Ok(self.job.0))
    }

    /// A watcher exits by itself only after it has killed the job.
    fn replace_watcher(&mut self, status: WaitStatus) {
        if status.stopped() {
            let _ = rustix::process::kill_process(self.watcher.pid, rustix::process::Signal::CONT);
            return;
        }
        self.hear_watcher();
        let successor = || {
            let watcher = Watcher::start(self.timing.grace).ok()?;
            Order::Job(self.job.0).send(&watcher.line).ok().map(|()| watcher)
        };
        match self.stopped.is_none().then(successor).flatten() {
            Some(watcher) => {
                self.watcher = watcher;
                self.send_deadlines();
            }
            None => self.kill(),
        }
    }

    fn hear_watcher(&mut self) {
        if self.watcher.has_acted() {
            let is_max_hold = self.max_hold_ends <= self.deadlines.term.min(now());
            self.stopped.get_or_insert(if is_max_hold { Stopped::MaxHold } else { Stopped::Lease });
        }
    }

    fn follow_the_lease(&mut self) {
        self.hear_watcher();
        let latest = deadlines(self.guard, self.timing);
        if now() >= self.deadlines.kill {
            self.kill();
        } else if self.guard.check().is_err() {
            // What is left of the lease still keeps others out, so the job gets its grace.
            self.deadlines.term = Duration::ZERO;
            if self.stopped.is_none() {
                self.send_deadlines();
            }
        } else if latest.kill > self.deadlines.kill + self.timing.tick {
            self.deadlines = latest;
            self.send_deadlines();
        }
    }

    /// A watcher that cannot be told keeps the earlier deadlines, which is safe.
    fn send_deadlines(&self) {
        let _ = self
            .watcher
            .set(Deadlines { term: self.deadlines.term.min(self.max_hold_ends), ..self.deadlines });
    }

    fn kill(&mut self) {
        if !self.job.is_over() {
            self.stopped.get_or_insert(Stopped::Lease);
            self.job.signal(SIGKILL);
        }
    }

    fn pass_on(&mut self, signal: Signal) {
        match signal {
            SIGCHLD => {}
            SIGCONT => self.resume(),
            _ if STOPPING.contains(&signal) => {
                if self.terminal.stop_asked(self.job, signal) {
                    self.resume();
                }
            }
            _ => self.job.signal(signal),
        }
    }

    /// We may have been stopped for any time, so the lease comes first.
    fn resume(&mut self) {
        self.follow_the_lease();
        self.terminal.resume(self.job);
    }
}
