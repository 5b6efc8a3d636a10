//! Job control. The job has a process group of its own, and must not be able to tell.
//!
//! A job whose input and output are both the terminal gets the foreground at once. In a pipeline
//! our neighbours need it too, so there the job gets it only when it is stopped for using it, and
//! until then we pass the keys' signals on.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::killpg;
use rustix::process::{Pid, getpgrp, getpid, getsid};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

use super::job::Job;
use crate::signals::suffer;

pub struct Terminal {
    /// The controlling terminal, if there is one.
    device: Option<File>,
    job_wants_it: bool,
    job_is_stopped: bool,
    /// The signal that is to stop us, once it has stopped the job.
    stopping: Option<Signal>,
}

fn signal_our_group(signal: Signal) {
    let _ = killpg(nix::unistd::Pid::from_raw(0), signal);
}

impl Terminal {
    pub fn find() -> Terminal {
        Terminal {
            device: File::open("/dev/tty").ok(),
            job_wants_it: io::stdin().is_terminal() && io::stdout().is_terminal(),
            job_is_stopped: false,
            stopping: None,
        }
    }

    fn foreground(&self) -> Option<Pid> {
        tcgetpgrp(self.device.as_ref()?).ok()
    }

    fn give(&self, group: Pid) {
        let _ = self.device.as_ref().map(|device| tcsetpgrp(device, group));
    }

    pub fn is_with(&self, job: Job) -> bool {
        self.foreground() == Some(job.0)
    }

    pub fn is_ours(&self) -> bool {
        self.foreground() == Some(getpgrp())
    }

    /// The device, if a new job should take the foreground.
    pub fn offer(&self) -> io::Result<Option<File>> {
        self.device
            .as_ref()
            .filter(|_| self.job_wants_it && self.is_ours())
            .map(File::try_clone)
            .transpose()
    }

    /// Takes the foreground back from a group that has ended, and tells whether it had to.
    pub fn reclaim(&self) -> bool {
        let is_abandoned = self.foreground().is_some_and(|group| Job(group).is_over());
        if is_abandoned {
            self.give(getpgrp());
        }
        is_abandoned
    }

    /// Deals with the job being stopped by `signal`. True if the job should go on.
    pub fn job_stopped(&mut self, job: Job, signal: Signal) -> bool {
        self.job_is_stopped = true;
        if let Some(ours) = self.stopping.take() {
            return self.stop_asked(job, ours);
        }
        if matches!(signal, SIGTTIN | SIGTTOU) && self.device.is_some() {
            self.job_wants_it = true;
            if self.is_ours() || self.is_with(job) {
                return true;
            }
            // With no shell to stop for, we are back at once, and so would the job be.
            thread::sleep(Duration::from_millis(20));
            signal_our_group(signal);
        } else if self.is_with(job) {
            // Ctrl-Z reached the job alone. The shell waits for our whole group to stop.
            self.give(getpgrp());
            signal_our_group(SIGTSTP);
        }
        false
    }

    /// Deals with a signal that would stop us: the job stops first. True if the job should go on.
    pub fn stop_asked(&mut self, job: Job, signal: Signal) -> bool {
        if signal != SIGTSTP && self.is_with(job) {
            // A neighbour in the pipeline wants the terminal back.
            self.job_wants_it = false;
            self.give(getpgrp());
            signal_our_group(SIGCONT);
            return false;
        }
        if self.job_is_stopped {
            suffer(signal);
            return true;
        }
        self.stopping = Some(signal);
        job.signal(signal);
        false
    }

    pub fn resume(&mut self, job: Job) {
        if self.job_wants_it && self.is_ours() {
            self.give(job.0);
        }
        (self.job_is_stopped, self.stopping) = (false, None);
        job.signal(SIGCONT);
    }

    /// Ends us as Ctrl-C ended the job. A shell script stops only if it got the signal and its command died of it.
    pub fn share_interrupt(&self, job_had_the_terminal: bool) {
        let has_shell = self.is_ours() && getsid(None) != Ok(getpid());
        if has_shell {
            if job_had_the_terminal {
                signal_our_group(SIGINT);
            }
            suffer(SIGINT);
        }
    }
}
