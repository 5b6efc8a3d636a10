//! The code that runs in the watcher process.
//!
//! The watcher follows `qlock`'s orders, and keeps two deadlines that each renewal moves on: one
//! for TERM and one for KILL. For each job it goes through these states:
//!
//! | state | what it waits for | what it does then | next state |
//! |---|---|---|---|
//! | no job yet | the order `Start` or `TakeOver` | starts the command, or finds it | `Running` |
//! | no job yet | `qlock` goes away | exits | |
//! | `Running` | the TERM deadline, or `qlock` goes away | sends TERM | `Terminating` |
//! | `Running` | both deadlines, as after the machine has slept | sends KILL | `Killing` |
//! | `Terminating` | the end of the grace, or the KILL deadline | sends KILL | `Killing` |
//! | `Killing` | the end of a growing pause | sends KILL again | `Killing` |
//! | any with a job | all of the job has ended | reports `JobOver` | see below |
//!
//! After an item of a list that ended by itself and left nothing behind, the watcher waits for the
//! next job. After any other job it exits.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, io};

use crossbeam_channel::{Receiver, never, select_biased};
use nix::sys::signal::Signal;
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Pid, getpid, getppid, getpriority_process, setpgid, setpriority_process};

use super::messages::{Placement, WatcherOrder, WatcherReport, receive_messages};
use crate::exit::SYSTEM;
use crate::job::process_tree::{STOPPER_NAME, WATCHER_NAME};
use crate::job::running::RunningJob;
use crate::job::timing::{FIRST_KILL_PAUSE, kill_lead, next_kill_pause};
use crate::system::children::{adopt_orphans, has_children, reap_children};
use crate::system::clock::{LONGEST_SLEEP, now};
use crate::system::signals::{ENDING, INTERRUPTING, InheritedSignals, Signals};
use crate::system::this_process::{raise_priority, set_process_name};

/// Does the watcher's work and returns its exit status, if this process was started as a watcher.
pub fn run_if_watcher() -> Option<ExitCode> {
    let mut words = env::args_os();
    if words.next()? != WATCHER_NAME {
        return None;
    }
    let number: RawFd = words.next()?.to_str()?.parse().ok().filter(|number| *number > 2)?;
    #[expect(unsafe_code, reason = "standard input, output and error are the job's")]
    // SAFETY: `qlock` left this descriptor open for us, and nothing else here has opened one yet.
    let socket = unsafe { UnixStream::from_raw_fd(number) };
    set_process_name(WATCHER_NAME);
    Some(ExitCode::from(if watch_jobs(socket).is_ok() { 0 } else { SYSTEM }))
}

fn watch_jobs(socket: UnixStream) -> io::Result<()> {
    let signals = Signals::take_over()?;
    signals.expect_job();
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    // A `qlock` that is stopped reads nothing, and must not make the watcher miss a deadline.
    socket.set_write_timeout(Some(Duration::from_millis(1)))?;
    let mut orders = receive_messages(&socket, WatcherOrder::read)?;
    let niceness = getpriority_process(None).ok();
    loop {
        let mut watcher = JobWatcher::new(&socket, signals.inherited, niceness);
        if !watcher.follow_orders(&mut orders, &signals) {
            return Ok(());
        }
        // A service manager signals the watcher and then the job. The job may have ended of that
        // signal before the watcher has read its own, and it must still count as interrupted.
        for signal in signals.sent_so_far() {
            watcher.report_interruption(signal);
        }
        // A child that is left, such as a daemon, would be taken for a part of the next job.
        let is_reusable =
            watcher.is_item && watcher.state == WatcherState::Running && !has_children();
        WatcherReport::JobOver.send(&socket)?;
        if !is_reusable {
            return Ok(());
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum WatcherState {
    Running,
    /// TERM was sent `at` this time, and no renewal can save the job now. KILL starts early by
    /// `lead`, because it takes time to find all of the job's processes.
    Terminating {
        at: Duration,
        lead: Duration,
    },
    /// KILL was last sent `at` this time, and is sent again after the `pause`.
    Killing {
        at: Duration,
        pause: Duration,
    },
}

/// What the watcher knows of one job.
struct JobWatcher<'a> {
    socket: &'a UnixStream,
    inherited: InheritedSignals,
    /// The priority that the watcher began with. The job gets this one, and not the raised one.
    niceness: Option<i32>,
    is_item: bool,
    /// The orders build the command up here until it is started.
    command: Option<Command>,
    job: Option<RunningJob>,
    /// Whether this watcher is the job's parent. It is false in a watcher that has replaced a dead
    /// one, because `qlock` is the parent then.
    is_parent: bool,
    /// No process of the job is older than this, in the clock ticks of `/proc`.
    born_since: u64,
    ends_with_command: bool,
    grace: Duration,
    /// When to scan for the job's processes ahead of TERM. A first scan is slow, and would make
    /// TERM late. Usually a renewal comes first, and no scan is needed.
    scan_at: Duration,
    term_at: Duration,
    kill_at: Duration,
    state: WatcherState,
}

impl<'a> JobWatcher<'a> {
    fn new(socket: &'a UnixStream, inherited: InheritedSignals, niceness: Option<i32>) -> Self {
        JobWatcher {
            socket,
            inherited,
            niceness,
            is_item: false,
            command: None,
            job: None,
            is_parent: true,
            born_since: 0,
            ends_with_command: false,
            grace: Duration::ZERO,
            scan_at: Duration::MAX,
            term_at: Duration::MAX,
            kill_at: Duration::MAX,
            state: WatcherState::Running,
        }
    }

    /// Obeys `qlock`'s orders and keeps the deadlines. It returns true when the job is over, or
    /// false if `qlock` went away before it gave the watcher a job.
    fn follow_orders(&mut self, orders: &mut Receiver<WatcherOrder>, signals: &Signals) -> bool {
        while !self.is_job_over() {
            self.enforce_deadlines();
            let left = self.next_deadline().saturating_sub(now());
            select_biased! {
                recv(orders) -> order => match order {
                    Ok(order) => self.obey(order),
                    Err(_) if self.job.is_none() => return false,
                    Err(_) => {
                        *orders = never();
                        self.handle_death_of_qlock();
                    }
                },
                // A job that signals its parent expects to reach `qlock`, so the watcher passes the
                // signal on as `qlock` would.
                recv(signals.received) -> signal => {
                    if let Ok(signal) = signal && ENDING.contains(&signal) {
                        self.pass_on(signal);
                    }
                },
                default(left.clamp(Duration::from_micros(100), LONGEST_SLEEP)) => {}
            }
        }
        true
    }

    /// Makes TERM due at once, because nothing renews the lock any more.
    fn handle_death_of_qlock(&mut self) {
        if !self.is_parent
            && let Some(job) = &mut self.job
        {
            job.handle_death_of_root();
        }
        self.term_at = Duration::ZERO;
        self.is_item = false;
    }

    fn obey(&mut self, order: WatcherOrder) {
        match order {
            WatcherOrder::Word(word) => match &mut self.command {
                Some(command) => {
                    command.arg(word);
                }
                None => self.command = Some(Command::new(word)),
            },
            WatcherOrder::Variable(pair) => self.set_variable(&pair),
            WatcherOrder::Grace(grace) => self.grace = grace,
            WatcherOrder::KillAt(time) => self.kill_at = time,
            WatcherOrder::TermAt(time) => {
                self.term_at = time;
                self.scan_at = if self.is_parent {
                    time - time.saturating_sub(now()) / 3
                } else {
                    // `qlock` is the job's parent. If it dies, the job can be found only from the
                    // last scan, so a scan is made after every renewal.
                    Duration::ZERO
                };
            }
            WatcherOrder::EndWithCommand => self.ends_with_command = true,
            WatcherOrder::Start(placement) => match self.start(placement) {
                Ok(pid) => self.job = Some(RunningJob::started_here(pid)),
                Err(error) => {
                    let errno = error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error());
                    let _ = WatcherReport::CannotStart(errno).send(self.socket);
                }
            },
            WatcherOrder::BornSince(tick) => self.born_since = tick,
            WatcherOrder::TakeOver(pid) => {
                raise_priority();
                self.is_parent = false;
                self.job = getppid().map(|qlock| RunningJob::new(pid, qlock, self.born_since));
            }
            WatcherOrder::PassOn(signal) => {
                // A job that has already ended by itself must not be reported as interrupted.
                if !self.is_job_over() {
                    self.pass_on(signal);
                }
            }
        }
    }

    fn set_variable(&mut self, pair: &OsStr) {
        let mut parts = pair.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        let (Some(command), Some(name)) = (&mut self.command, parts.next()) else { return };
        match parts.next() {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }

    /// Starts the command. The child reports its own pid before it runs anything, so that `qlock`
    /// knows of the job at whatever moment the watcher is killed.
    fn start(&mut self, placement: Placement) -> io::Result<Pid> {
        let mut command = self.command.take().ok_or(Errno::INVAL)?;
        let terminal = match placement {
            Placement::Foreground => File::open("/dev/tty").ok(),
            _ => None,
        };
        let socket = self.socket.try_clone()?;
        // If TERM for the lease is already due, the command is not run at all, and the error
        // `TIMEDOUT` tells `qlock` why.
        let too_late = self.kill_at.saturating_sub(self.grace);
        let JobWatcher { inherited, niceness, .. } = *self;
        let prepare = move || {
            WatcherReport::Started(getpid()).send(&socket)?;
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
        if placement != Placement::InQlocksGroup {
            command.process_group(0);
        }
        if placement == Placement::Item {
            self.is_item = true;
            command.stdin(Stdio::null());
        }
        adopt_orphans();
        #[expect(unsafe_code, reason = "only the child can close the gap between fork and exec")]
        // SAFETY: `prepare` makes only async-signal-safe system calls, and allocates nothing.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        // The watcher may have stayed in `qlock`'s group so that the job could inherit it. Now it
        // can leave.
        let _ = setpgid(None, None);
        raise_priority();
        Ok(Pid::from_child(&child))
    }

    fn pass_on(&mut self, signal: Signal) {
        // The machine may have slept since the signal was sent, so the deadlines are checked first.
        self.enforce_deadlines();
        self.report_interruption(signal);
        if !matches!(self.state, WatcherState::Killing { .. })
            && let Some(job) = &mut self.job
        {
            job.pass_on(signal);
        }
    }

    fn report_interruption(&self, signal: Signal) {
        let is_running = self.job.is_some() && self.state == WatcherState::Running;
        if is_running && INTERRUPTING.contains(&signal) {
            let _ = WatcherReport::Interrupted(signal).send(self.socket);
        }
    }

    /// Reaps the children and reports on them, and then tells whether the job is over.
    fn is_job_over(&mut self) -> bool {
        let Some(job) = &mut self.job else { return false };
        for (pid, status) in reap_children() {
            if let Some(report) = job.handle_child(pid, status) {
                let _ = report.send(self.socket);
            }
        }
        match self.state {
            // `qlock` is the parent, so it sees the job end, and then it ends this watcher.
            WatcherState::Running if !self.is_parent => false,
            WatcherState::Running if self.ends_with_command => !job.is_command_our_child(),
            _ => job.is_over(),
        }
    }

    /// Returns when the next TERM or KILL is due.
    fn next_deadline(&self) -> Duration {
        if self.job.is_none() {
            return Duration::MAX;
        }
        match self.state {
            WatcherState::Running => self.kill_at.min(self.term_at),
            WatcherState::Terminating { at, lead } => {
                self.kill_at.saturating_sub(lead).min(at + self.grace)
            }
            WatcherState::Killing { at, pause } => at + pause,
        }
    }

    /// Sends TERM or KILL, if one is due.
    fn enforce_deadlines(&mut self) {
        let deadline = self.next_deadline();
        let Some(job) = &mut self.job else { return };
        if self.state == WatcherState::Running && (self.scan_at..deadline).contains(&now()) {
            job.scan();
            self.scan_at = Duration::MAX;
        }
        let at = now();
        if at < deadline {
            return;
        }
        if self.state == WatcherState::Running {
            let _ = WatcherReport::Stopping.send(self.socket);
        }
        self.state = match self.state {
            // TERM wakes a suspended job, which is safe only while the lock still protects it.
            WatcherState::Running if at < self.kill_at => {
                job.terminate();
                WatcherState::Terminating { at, lead: kill_lead(now() - at, self.grace) }
            }
            WatcherState::Running | WatcherState::Terminating { .. } => {
                job.kill();
                WatcherState::Killing { at: now(), pause: FIRST_KILL_PAUSE }
            }
            WatcherState::Killing { pause, .. } => {
                job.kill();
                WatcherState::Killing { at: now(), pause: next_kill_pause(pause) }
            }
        };
        set_process_name(STOPPER_NAME);
    }
}
