//! The watcher's whole life.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, io};

use crossbeam_channel::{Receiver, never, select_biased};
use nix::sys::signal::Signal;
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Pid, getpid, getppid, getpriority_process, setpgid, setpriority_process};

use super::family::{STOPPER, WATCHER};
use super::job::{Job, adopt_orphans, has_children, reap};
use super::line::{Order, Place, Report, listen};
use super::schedule::now;
use crate::exit::SYSTEM;
use crate::signals::{ENDING, INTERRUPTING, Inherited, Signals};

/// The system's timed waits do not count a suspend, so the clock is read at least this often.
const STEP: Duration = Duration::from_millis(50);
/// The longest pause between two kills of a job that will not die, such as another user's.
const SLOWEST_KILL: Duration = Duration::from_secs(1);

/// The watcher's socket, if this process was started as a watcher.
pub fn line() -> Option<UnixStream> {
    let mut words = env::args_os();
    let number = words.next().filter(|name| name == WATCHER).and(words.next())?;
    let number: RawFd = number.to_str()?.parse().ok().filter(|number| *number > 2)?;
    #[expect(unsafe_code, reason = "standard input, output and error are the job's")]
    // SAFETY: `qlock` left this descriptor open for us, and nothing else here has opened one yet.
    let line = unsafe { UnixStream::from_raw_fd(number) };
    Some(line)
}

pub fn watch(line: UnixStream) -> ExitCode {
    rename(WATCHER);
    ExitCode::from(if serve(line).is_ok() { 0 } else { SYSTEM })
}

fn rename(name: &str) {
    let _ = fs::write("/proc/self/comm", name);
}

/// Keeps a busy machine from making us late, if we have the right. The job must not inherit it.
fn hurry() {
    let _ = setpriority_process(None, -20);
}

fn serve(line: UnixStream) -> io::Result<()> {
    let signals = Signals::take_over()?;
    signals.expect_job();
    fcntl_setfd(&line, FdFlags::CLOEXEC)?;
    // A `qlock` that is stopped reads nothing, and must not hold us up.
    line.set_write_timeout(Some(Duration::from_millis(1)))?;
    let mut orders = listen(&line, Order::read)?;
    let niceness = getpriority_process(None).ok();
    loop {
        let mut duty = Duty::new(&line, signals.inherited, niceness);
        if !follow(&mut duty, &mut orders, &signals) {
            return Ok(());
        }
        // Whoever signals a whole service signals us before the job, which may have ended of it by now.
        for signal in signals.received.try_iter() {
            duty.report_interruption(signal);
        }
        // Nothing of this job, such as a daemon, may pass for part of the next.
        let stays = duty.is_item && duty.stage == Stage::Running && !has_children();
        Report::Over.send(&line)?;
        if !stays {
            return Ok(());
        }
    }
}

/// Follows orders until a job is over, or returns false if `qlock` has gone before it gave one.
fn follow(duty: &mut Duty<'_>, orders: &mut Receiver<Order>, signals: &Signals) -> bool {
    while !duty.is_done() {
        duty.enforce();
        let pause = duty.next().saturating_sub(now()).clamp(Duration::from_micros(100), STEP);
        select_biased! {
            recv(orders) -> order => match (order, &mut duty.job) {
                (Ok(order), _) => duty.obey(order),
                (Err(_), None) => return false,
                // `qlock` is dead, and nothing renews the lock.
                (Err(_), Some(job)) => {
                    if !duty.is_parent {
                        job.lose_root();
                    }
                    (*orders, duty.term, duty.is_item) = (never(), Duration::ZERO, false);
                }
            },
            // To the job we are its parent, so what it sends there goes where it would from `qlock`.
            recv(signals.received) -> signal => {
                signal.into_iter().filter(|signal| ENDING.contains(signal)).for_each(|signal| duty.pass_on(signal));
            },
            default(pause) => {}
        }
    }
    true
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    /// TERM was sent at `at`, and no renewal saves the job. KILL starts `lead` early, to find it all in time.
    Termed {
        at: Duration,
        lead: Duration,
    },
    Killed {
        at: Duration,
        pause: Duration,
    },
}

/// What the watcher knows of one job.
struct Duty<'a> {
    line: &'a UnixStream,
    inherited: Inherited,
    /// The priority that the watcher began with, which is the job's.
    niceness: Option<i32>,
    is_item: bool,
    command: Option<Command>,
    job: Option<Job>,
    /// False for a watcher that has taken a dead one's place.
    is_parent: bool,
    since: u64,
    ends_with_first: bool,
    grace: Duration,
    /// When to count the job's processes ahead of TERM, which must not wait for a first, slow count.
    /// A renewal usually comes before that. A watcher that is not the job's parent counts at each.
    count: Duration,
    term: Duration,
    kill: Duration,
    stage: Stage,
}

impl<'a> Duty<'a> {
    fn new(line: &'a UnixStream, inherited: Inherited, niceness: Option<i32>) -> Duty<'a> {
        Duty {
            line,
            inherited,
            niceness,
            is_item: false,
            command: None,
            job: None,
            is_parent: true,
            since: 0,
            ends_with_first: false,
            grace: Duration::ZERO,
            count: Duration::MAX,
            term: Duration::MAX,
            kill: Duration::MAX,
            stage: Stage::Running,
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Word(word) => match &mut self.command {
                Some(command) => drop(command.arg(word)),
                None => self.command = Some(Command::new(word)),
            },
            Order::Variable(pair) => self.set_variable(&pair),
            Order::Grace(span) => self.grace = span,
            Order::KillAt(time) => self.kill = time,
            Order::TermAt(time) => {
                self.term = time;
                let ahead = if self.is_parent { time.saturating_sub(now()) / 3 } else { time };
                self.count = time - ahead;
            }
            Order::EndWithFirst => self.ends_with_first = true,
            Order::Start(place) => match self.start(place) {
                Ok(first) => self.job = Some(Job::new(first, getpid(), 0)),
                Err(error) => {
                    let errno = error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error());
                    let _ = Report::Refused(errno).send(self.line);
                }
            },
            Order::Since(tick) => self.since = tick,
            Order::Guard(first) => {
                hurry();
                self.is_parent = false;
                self.job = getppid().map(|qlock| Job::new(first, qlock, self.since));
            }
            // A job that had ended by itself was not interrupted.
            Order::PassOn(_) if self.is_done() => {}
            Order::PassOn(signal) => self.pass_on(signal),
        }
    }

    fn set_variable(&mut self, pair: &OsString) {
        let mut parts = pair.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        match (&mut self.command, parts.next(), parts.next()) {
            (Some(command), Some(name), Some(value)) => drop(command.env(name, value)),
            (Some(command), Some(name), None) => drop(command.env_remove(name)),
            _ => {}
        }
    }

    /// The child itself reports before it runs anything, so there is no moment at which killing the
    /// watcher leaves a job that nobody knows of.
    fn start(&mut self, place: Place) -> io::Result<Pid> {
        let mut command = self.command.take().ok_or(Errno::INVAL)?;
        let terminal = (place == Place::Foreground).then(|| File::open("/dev/tty").ok()).flatten();
        let (line, inherited, too_late) =
            (self.line.try_clone()?, self.inherited, self.kill.saturating_sub(self.grace));
        let niceness = self.niceness;
        let prepare = move || {
            Report::Started(getpid()).send(&line)?;
            if now() >= too_late {
                return Err(Errno::TIMEDOUT.into());
            }
            if let Some(device) = &terminal {
                let _ = rustix::termios::tcsetpgrp(device, getpid());
            }
            if let Some(niceness) = niceness {
                let _ = setpriority_process(None, niceness);
            }
            inherited.restore()
        };
        if place != Place::Ours {
            command.process_group(0);
        }
        if place == Place::Item {
            self.is_item = true;
            command.stdin(Stdio::null());
        }
        adopt_orphans();
        #[expect(unsafe_code, reason = "only the child can close the gap between fork and exec")]
        // SAFETY: `prepare` makes only async-signal-safe system calls, and allocates nothing.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        let _ = setpgid(None, None);
        hurry();
        Ok(Pid::from_child(&child))
    }

    /// The machine may have slept since the signal was sent, so the lease comes first.
    fn pass_on(&mut self, signal: Signal) {
        self.enforce();
        self.report_interruption(signal);
        let is_alive = !matches!(self.stage, Stage::Killed { .. });
        self.job.iter_mut().filter(|_| is_alive).for_each(|job| job.pass_on(signal));
    }

    fn report_interruption(&self, signal: Signal) {
        if self.job.is_some() && self.stage == Stage::Running && INTERRUPTING.contains(&signal) {
            let _ = Report::Interrupted(signal).send(self.line);
        }
    }

    fn is_done(&mut self) -> bool {
        let Some(job) = &mut self.job else { return false };
        for (pid, status) in reap() {
            let _ = job.hear(pid, status).map(|report| report.send(self.line));
        }
        match self.stage {
            Stage::Running if !self.is_parent => false,
            Stage::Running if self.ends_with_first => !job.is_pinned(),
            _ => job.is_over(self.is_parent),
        }
    }

    /// When there is next something to send.
    fn next(&self) -> Duration {
        match self.stage {
            _ if self.job.is_none() => Duration::MAX,
            Stage::Running => self.kill.min(self.term),
            Stage::Termed { at, lead } => self.kill.saturating_sub(lead).min(at + self.grace),
            Stage::Killed { at, pause } => at + pause,
        }
    }

    fn enforce(&mut self) {
        if self.stage == Stage::Running
            && (self.count..self.next()).contains(&now())
            && let Some(job) = &mut self.job
        {
            job.remember();
            self.count = Duration::MAX;
        }
        let at = now();
        let is_due = at >= self.next();
        let Some(job) = self.job.as_mut().filter(|_| is_due) else { return };
        if self.stage == Stage::Running {
            let _ = Report::Acted.send(self.line);
        }
        self.stage = match self.stage {
            // A suspended job is woken to handle TERM, but only while the lock still protects it.
            Stage::Running if at < self.kill => {
                job.terminate();
                Stage::Termed { at, lead: (now() - at).saturating_mul(2).min(self.grace / 2) }
            }
            Stage::Killed { pause, .. } => {
                job.kill();
                Stage::Killed { at: now(), pause: (pause * 5 / 4).min(SLOWEST_KILL) }
            }
            _ => {
                job.kill();
                Stage::Killed { at: now(), pause: Duration::from_millis(1) }
            }
        };
        rename(STOPPER);
    }
}
