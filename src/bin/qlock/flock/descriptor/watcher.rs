//! The keeper's watcher, which stops a descriptor's users in time even if the keeper is killed or stopped.
//!
//! After each renewal the keeper sends it the times for TERM and KILL, through a pipe.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;
use std::{process, thread};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;
use rustix::process::setpriority_process;

use super::background::{Inheritance, fork};
use super::users::{Users, WATCHER};
use crate::run::{Deadlines, now};

/// The system's timed waits do not count a suspend, so the clock is read at least this often.
const STEP: Duration = Duration::from_millis(50);

/// The keeper's side of it. Dropping it has the watcher stop any users that are left, and waits for that.
pub struct Watcher {
    /// `None` once it has ended.
    pid: Option<Pid>,
    line: Option<PipeWriter>,
}

impl Watcher {
    /// Call it before any thread starts. The watcher closes its copy of `report`, for which the caller waits.
    pub fn start(
        users: &Users<'_>,
        grace: Duration,
        inheritance: &Inheritance,
        report: &mut Option<PipeWriter>,
    ) -> io::Result<Watcher> {
        let (theirs, line) = io::pipe()?;
        // A watcher that is stopped reads nothing, and must not hold the keeper up.
        ioctl_fionbio(&line, true)?;
        if let Some(pid) = fork()? {
            return Ok(Watcher { pid: Some(pid), line: Some(line) });
        }
        drop((line, report.take()));
        let _ = SigSet::all().thread_block();
        inheritance.give_up(WATCHER);
        // This keeps a busy machine from making it late, if it has the right.
        let _ = setpriority_process(None, -20);
        watch(theirs, users, grace);
        process::exit(0)
    }

    /// A time of zero for TERM says that the lock is lost, and that the users have been told why.
    pub fn tell(&self, deadlines: Deadlines) {
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let message = [deadlines.term, deadlines.kill].map(|time| nanos(time).to_le_bytes());
        let _ = self.line.as_ref().map(|mut line| line.write_all(message.as_flattened()));
    }

    /// Whether it is still there. If someone has stopped it, this wakes it.
    pub fn is_alive(&mut self) -> bool {
        self.pid = self.pid.filter(|pid| {
            waitpid(*pid, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive)
                && kill(*pid, Signal::SIGCONT).is_ok()
        });
        self.pid.is_some()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.line = None;
        let began = now();
        while self.is_alive() {
            thread::sleep(((now() - began) / 4).clamp(Duration::from_micros(200), STEP));
        }
    }
}

fn watch(mut line: PipeReader, users: &Users<'_>, grace: Duration) {
    // Until the first message, the keeper is waiting for the lock.
    let Some(mut deadlines) = read(&mut line) else { return };
    let reason = loop {
        // All messages are read before the time is judged, because the last one counts.
        if is_readable(&line, deadlines.term.saturating_sub(now()).min(STEP)) {
            match read(&mut line) {
                Some(latest) => deadlines = latest,
                None => break "the process that renews it was killed",
            }
        } else if now() >= deadlines.term {
            break "it was not renewed in time, and was about to be lost";
        }
    };
    if users.probe.is_wanted(users.slot) {
        if !deadlines.term.is_zero() {
            users.explain(reason);
        }
        users.stop(grace, deadlines.kill);
    }
}

fn read(line: &mut PipeReader) -> Option<Deadlines> {
    let mut message = [[0; 8]; 2];
    line.read_exact(message.as_flattened_mut()).ok()?;
    let [term, kill] = message.map(|nanos| Duration::from_nanos(u64::from_le_bytes(nanos)));
    Some(Deadlines { term, kill })
}

/// Waits at most `timeout` for something to read, or for the other end to be closed.
pub fn is_readable(source: impl AsFd, timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).unwrap_or_default();
    poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&timeout)).is_ok_and(|ready| ready > 0)
}
