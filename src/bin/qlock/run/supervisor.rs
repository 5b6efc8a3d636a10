//! Staying with a job until all of it has ended: `qlock` follows the lease and the terminal, and
//! tells the watcher.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use crossbeam_channel::{Receiver, never, select_biased};
use nix::sys::signal::Signal::{self, *};
use quorumlock::LockGuard;
use rustix::io::Errno;
use rustix::process::{Pid, getpid};

use super::job::{Job, reap};
use super::line::{Order, Place, Report};
use super::outcome::{Ending, Outcome, Stop};
use super::schedule::{Deadlines, Timing, now};
use super::task::Task;
use super::terminal::Terminal;
use super::watcher::Watcher;
use super::{lingering, orphans};
use crate::output::trace;
use crate::signals::{INTERRUPTING, Inherited, STOPPING};

/// How long the rest of a job may outlive the first process before the user is told.
const LINGERING: Duration = Duration::from_secs(1);

/// Where a job is supervised from.
pub struct Post<'a> {
    pub timing: Timing,
    pub signals: &'a Receiver<Signal>,
    pub inherited: Inherited,
    /// A job that has this process to itself has its terminal, and the items of a list have none.
    pub terminal: Option<&'a mut Terminal>,
    pub watcher: &'a mut Watcher,
}

struct Supervisor<'a> {
    task: Task<'a>,
    timing: Timing,
    signals: &'a Receiver<Signal>,
    inherited: Inherited,
    terminal: Option<&'a mut Terminal>,
    watcher: &'a mut Watcher,
    deadlines: Deadlines,
    /// When the job is stopped, whatever becomes of the lease.
    time_limit: Duration,
    first: Option<Pid>,
    /// When the watcher that started the job was born.
    since: u64,
    /// The job, once its watcher has died and we are its parent.
    adopted: Option<Job>,
    stop: Option<Stop>,
    interruption: Option<Signal>,
    refusal: Option<io::Error>,
    /// How and when the first process ended.
    ended: Option<(ExitStatus, Duration)>,
}

/// The clock is read first, so a pause between the two readings can only make the deadlines early.
fn deadlines(guard: &LockGuard, timing: Timing) -> Deadlines {
    timing.deadlines(now() + guard.remaining())
}

impl Post<'_> {
    /// Runs a job. When it returns, all of the job has ended.
    pub fn supervise(mut self, task: Task<'_>) -> Outcome {
        let unstarted = |ending| Outcome { ending, interruption: None };
        // Slow nodes may have taken so much of the lease that the job would be stopped at once.
        if deadlines(task.guard, self.timing).term < now() + self.timing.tick
            && let Err(error) = task.guard.extend(self.timing.lease)
        {
            return unstarted(Ending::Unrenewed(error));
        }
        if let Some(outcome) = self.start(task).wait() {
            return outcome;
        }
        // The watcher was killed during a long wait, or has retired after an earlier job.
        match Watcher::start(self.inherited, self.place() != Place::Ours, &[]) {
            Ok(watcher) => *self.watcher = watcher,
            Err(error) => return unstarted(Ending::Unwatched(error)),
        }
        self.start(task).wait().unwrap_or(unstarted(Ending::Stopped(Stop::Unwatched)))
    }

    fn place(&self) -> Place {
        self.terminal.as_ref().map_or(Place::Item, |terminal| terminal.place())
    }

    fn start<'a>(&'a mut self, task: Task<'a>) -> Supervisor<'a> {
        let (timing, place) = (self.timing, self.place());
        self.watcher.has_job = true;
        let supervisor = Supervisor {
            task,
            timing,
            signals: self.signals,
            inherited: self.inherited,
            terminal: self.terminal.as_deref_mut(),
            since: self.watcher.born,
            watcher: self.watcher,
            deadlines: deadlines(task.guard, timing),
            time_limit: now().saturating_add(timing.max_hold),
            first: None,
            adopted: None,
            stop: None,
            interruption: None,
            refusal: None,
            ended: None,
        };
        let mut orders = task.orders();
        orders.extend(supervisor.schedule());
        orders.extend(timing.ends_with_first.then_some(Order::EndWithFirst));
        orders.push(Order::Start(place));
        supervisor.watcher.tell(orders);
        supervisor
    }
}

impl Supervisor<'_> {
    /// There is no outcome if the job never ran because its watcher was dead.
    fn wait(mut self) -> Option<Outcome> {
        let (no_reports, no_signals, no_requests) = (never(), never(), never());
        let (desk, mut has_told) = (self.task.desk, false);
        while !self.is_over() {
            if let Some((_, at)) = self.ended {
                if let Some(terminal) = &mut self.terminal {
                    terminal.reclaim_if_unused();
                }
                if !has_told && self.stop.is_none() && now() > at + LINGERING {
                    has_told = true;
                    let root = self.watcher.pid.filter(|_| self.adopted.is_none());
                    lingering::tell(self.task.guard.name(), root.unwrap_or(getpid()), self.since);
                }
            }
            self.follow_the_lease();
            select_biased! {
                recv(if self.watcher.has_job { &self.watcher.reports } else { &no_reports }) -> report => match report {
                    Ok(report) => self.hear(report),
                    Err(_) => self.replace_watcher(),
                },
                // Until the job has started, its watcher may turn out to be dead, and a signal would be lost.
                recv(if self.first.is_some() { self.signals } else { &no_signals }) -> signal => signal.into_iter().for_each(|signal| self.pass_on(signal)),
                recv(desk.map_or(&no_requests, |desk| &desk.requests)) -> request => {
                    if let (Ok(request), Some(desk)) = (request, desk) {
                        (desk.serve)(request);
                    }
                },
                default(self.timing.tick) => self.watcher.wake(),
            }
        }
        self.watcher.has_job = false;
        self.dismiss_sentry();
        let ending = match (self.refusal, self.stop, self.ended) {
            (Some(error), ..) => Ending::Refused(error),
            _ if self.first.is_none() => return None,
            (_, None, Some((status, _))) => Ending::Own(status),
            (_, stop, _) => Ending::Stopped(stop.unwrap_or(Stop::Unwatched)),
        };
        Some(Outcome { ending, interruption: self.interruption })
    }

    fn dismiss_sentry(&mut self) {
        let pressed = self.terminal.as_mut().and_then(|terminal| terminal.dismiss_sentry());
        self.interruption = self.interruption.or(pressed);
    }

    fn is_over(&mut self) -> bool {
        // Beside other jobs, this thread's children may be their watchers.
        if self.terminal.is_none() {
            return !self.watcher.has_job;
        }
        for (pid, status) in reap() {
            if Some(pid) != self.watcher.pid {
                let report = self.adopted.as_mut().and_then(|job| job.hear(pid, status));
                report.into_iter().for_each(|report| self.hear(report));
            } else if status.stopped() {
                self.watcher.resume();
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
                if let Some(terminal) = &mut self.terminal {
                    terminal.job_started(first);
                }
            }
            Report::Refused(errno) => {
                self.refusal = Some(Errno::from_raw_os_error(errno).into());
                self.watcher.has_job = false;
            }
            // A job that is being killed is frozen first.
            Report::Stopped(SIGSTOP) if self.stop.is_some() => {}
            Report::Stopped(signal) => match &mut self.terminal {
                Some(terminal) => {
                    let next = terminal.job_stopped(signal);
                    self.steer(next);
                }
                None if matches!(signal, SIGTTIN | SIGTTOU) => {
                    self.stop.get_or_insert(Stop::Terminal);
                    self.time_limit = Duration::ZERO;
                    self.watcher.tell(self.schedule());
                }
                None => {}
            },
            Report::Interrupted(signal) => drop(self.interruption.get_or_insert(signal)),
            Report::Ended(status) => {
                let status = ExitStatus::from_raw(status);
                trace(format_args!("the command ended with {status}"));
                self.ended = Some((status, now()));
                // The job is not over while its group has a member.
                self.dismiss_sentry();
            }
            Report::Acted => {
                trace("stopping the job");
                let is_max_hold = self.time_limit <= self.deadlines.term.min(now());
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
        if self.terminal.is_none() {
            self.stop.get_or_insert(Stop::Unwatched);
            return orphans::kill(first, self.since);
        }
        let job = self.adopted.get_or_insert_with(|| Job::new(first, getpid(), self.since));
        let can_go_on = self.stop.is_none() && (job.is_pinned() || self.ended.is_some());
        let guard = [Order::Since(self.since), Order::Guard(first)];
        let orders: Vec<_> = guard.into_iter().chain(self.schedule()).collect();
        match can_go_on.then(|| Watcher::start(self.inherited, true, &orders).ok()).flatten() {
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
            Order::TermAt(self.deadlines.term.min(self.time_limit)),
        ]
    }

    fn follow_the_lease(&mut self) {
        let latest = deadlines(self.task.guard, self.timing);
        if self.task.guard.check().is_err() {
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
        let next = match &mut self.terminal {
            _ if signal == SIGCHLD => None,
            Some(terminal) if STOPPING.contains(&signal) => terminal.stop_asked(signal),
            _ => Some(signal),
        };
        self.steer(next);
    }

    fn steer(&mut self, signal: Option<Signal>) {
        let Some(signal) = signal else { return };
        if signal == SIGCONT {
            // We may have been stopped for any time, so the lease comes first.
            self.follow_the_lease();
            if let Some(terminal) = &mut self.terminal {
                terminal.resume();
            }
        }
        match &mut self.adopted {
            Some(_) if now() >= self.deadlines.kill => {}
            Some(job) => {
                job.pass_on(signal);
                if INTERRUPTING.contains(&signal) {
                    self.interruption.get_or_insert(signal);
                }
            }
            None => self.watcher.tell([Order::PassOn(signal)]),
        }
    }
}
