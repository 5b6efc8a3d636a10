//! Job control. The job has a process group of its own, and must not be able to tell.
//!
//! A job whose input and output are both the terminal gets the foreground at once. In a pipeline
//! our neighbours need it too, so there the job gets it only when it is stopped for using it, and
//! until then we pass the keys' signals on.
//!
//! A group whose leader is outside our PID namespace has no number here, so the terminal could
//! never be given back to it. Then the job takes our place in that group, and we leave.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::killpg;
use nix::unistd::{getpgrp, getpid, getsid};
use rustix::process::{Pid, setpgid};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

use super::job::is_empty;
use super::line::Place;
use super::process::Process;
use super::sentry::Sentry;
use crate::signals::suffer;

pub struct Terminal {
    /// The controlling terminal and our process group, if we can pass it to and fro.
    device: Option<(File, Pid)>,
    lends_our_group: bool,
    /// The job's group.
    job: Option<Pid>,
    job_wants_it: bool,
    /// Whether we took it back from a job that had it to the end.
    job_had_it: bool,
    job_is_stopped: bool,
    /// The signal that is to stop us, once it has stopped the job.
    stopping: Option<Signal>,
    watches_keys: bool,
    sentry: Option<Sentry>,
}

fn signal_our_group(signal: Signal) {
    let _ = killpg(nix::unistd::Pid::from_raw(0), signal);
}

impl Terminal {
    pub fn find() -> Terminal {
        let (device, group) = (File::open("/dev/tty").ok(), Pid::from_raw(getpgrp().as_raw()));
        Terminal {
            // Without a group of its own, a job can be found only in `/proc`.
            lends_our_group: device.is_some()
                && group.is_none()
                && Process::of(rustix::process::getpid()).is_some(),
            device: device.zip(group),
            job: None,
            job_wants_it: io::stdin().is_terminal() && io::stdout().is_terminal(),
            job_had_it: false,
            job_is_stopped: false,
            stopping: None,
            watches_keys: false,
            sentry: None,
        }
    }

    fn foreground(&self) -> Option<Pid> {
        tcgetpgrp(&self.device.as_ref()?.0).ok()
    }

    fn take(&self) {
        let _ = self.device.as_ref().map(|(device, ours)| tcsetpgrp(device, *ours));
    }

    fn is_with_job(&self) -> bool {
        self.job.is_some() && self.foreground() == self.job
    }

    fn is_ours(&self) -> bool {
        self.device.as_ref().is_some_and(|(_, ours)| self.foreground() == Some(*ours))
    }

    /// Where a job that starts now belongs.
    pub fn place(&self) -> Place {
        match self.job_wants_it && self.is_ours() {
            _ if self.lends_our_group => Place::Ours,
            true => Place::Foreground,
            false => Place::Apart,
        }
    }

    /// Has a sentry stand in the job's group, if that may get the terminal.
    pub fn watch_keys(&mut self) {
        self.watches_keys = self.device.is_some();
    }

    /// Returns the signal of a key that told the job to stop.
    pub fn dismiss_sentry(&mut self) -> Option<Signal> {
        self.sentry.take()?.dismiss()
    }

    pub fn job_started(&mut self, first: Pid) {
        self.job = Some(first);
        if self.watches_keys {
            self.sentry = Sentry::post(first);
        }
        if self.lends_our_group {
            let _ = setpgid(None, None);
        }
    }

    /// Takes the foreground back when the job is over.
    pub fn reclaim(&mut self) {
        if self.is_with_job() || self.foreground().is_some_and(is_empty) {
            (self.job_had_it, self.job_wants_it) = (true, false);
            self.take();
        }
    }

    /// When all that is left of the job is in other groups, only we can pass Ctrl-C on to it.
    pub fn reclaim_if_unused(&mut self) {
        if self.is_with_job() && self.job.is_some_and(is_empty) {
            self.reclaim();
        }
    }

    /// Deals with the job being stopped by `signal`, and returns what to send it.
    pub fn job_stopped(&mut self, signal: Signal) -> Option<Signal> {
        self.job_is_stopped = true;
        if let Some(ours) = self.stopping.take() {
            return self.stop_asked(ours);
        }
        if matches!(signal, SIGTTIN | SIGTTOU) && self.device.is_some() {
            self.job_wants_it = true;
            if self.is_ours() || self.is_with_job() {
                return Some(SIGCONT);
            }
            // With no shell to stop for, we are back at once, and so would the job be.
            thread::sleep(Duration::from_millis(20));
            signal_our_group(signal);
        } else if self.is_with_job() {
            // Ctrl-Z reached the job alone. The shell waits for our whole group to stop.
            self.take();
            signal_our_group(SIGTSTP);
        }
        None
    }

    /// Deals with a signal that would stop us, and returns what to send the job: it stops first.
    pub fn stop_asked(&mut self, signal: Signal) -> Option<Signal> {
        if signal != SIGTSTP && self.is_with_job() {
            // A neighbour in the pipeline wants the terminal back.
            self.job_wants_it = false;
            self.take();
            signal_our_group(SIGCONT);
            return None;
        }
        if self.job_is_stopped {
            suffer(signal);
            return Some(SIGCONT);
        }
        self.stopping = Some(signal);
        Some(signal)
    }

    /// Prepares for the job to go on.
    pub fn resume(&mut self) {
        if let (Some((device, _)), Some(job)) = (&self.device, self.job)
            && self.job_wants_it
            && self.is_ours()
        {
            let _ = tcsetpgrp(device, job);
        }
        (self.job_is_stopped, self.stopping) = (false, None);
    }

    /// Ends us as Ctrl-C ended the job. A shell script stops only if it got the signal and its command died of it.
    pub fn share_interrupt(&self) {
        let has_shell = self.is_ours() && getsid(None) != Ok(getpid());
        if has_shell {
            if self.job_had_it {
                signal_our_group(SIGINT);
            }
            suffer(SIGINT);
        }
    }
}
