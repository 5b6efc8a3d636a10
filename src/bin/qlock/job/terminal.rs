//! Sharing the terminal, so that a job behaves as if the shell had started it, although it has a
//! process group of its own.
//!
//! A job whose input and output are both the terminal gets the foreground at once. In a pipeline,
//! the other commands need the terminal too. There the job gets it only when the system suspends
//! the job for using it, and until then `qlock` passes on the signals of keys such as Ctrl-C.
//!
//! There is one exception. If the leader of `qlock`'s group is outside our PID namespace, the group
//! has no number here, so the terminal could never be given back to it. Then the job starts in that
//! group, and `qlock` leaves it.
//!
//! The shell must see `qlock` suspended when the job is, and the job must not run while `qlock` is
//! suspended. These states keep the two in step:
//!
//! | state | what happens | what `qlock` does | next state |
//! |---|---|---|---|
//! | running | `qlock` gets a signal that would suspend it. | passes it on | suspending |
//! | running | Ctrl-Z suspends a job that has the terminal. | takes it, sends its own group TSTP | suspended |
//! | running | The job needs the terminal, and `qlock` has it. | lends it, continues the job | running |
//! | running | The job needs the terminal, and another group has it. | signals its own group likewise | suspended |
//! | suspending | The job is suspended. | suspends itself, later continues the job | running |
//! | suspended | `qlock` gets a signal that would suspend it. | suspends itself, later continues the job | running |
//! | any | `qlock` gets CONT. | continues the job | running |
//!
//! `pending_suspension` shows the state *suspending*, and `is_job_suspended` shows *suspended*.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::killpg;
use nix::unistd::{getpgrp, getpid, getsid};
use rustix::process::{Pid, setpgid};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

use super::ctrl_c::CtrlCDetector;
use super::watcher::messages::Placement;
use crate::system::children::is_group_empty;
use crate::system::procfs::ProcessInfo;
use crate::system::signals::raise_unblocked;

pub struct Terminal {
    /// The controlling terminal and our process group. Both are needed to lend the terminal out.
    device: Option<(File, Pid)>,
    job_starts_in_our_group: bool,
    job_group: Option<Pid>,
    /// Whether the job is to get the terminal whenever it starts or continues while we have it.
    job_wants_terminal: bool,
    /// Whether the job had the terminal until it ended. If so, Ctrl-C reached the job and not our
    /// group.
    job_had_terminal: bool,
    is_job_suspended: bool,
    /// We have received this signal, and will let it suspend us once it has suspended the job.
    pending_suspension: Option<Signal>,
    detects_ctrl_c: bool,
    detector: Option<CtrlCDetector>,
}

fn signal_our_group(signal: Signal) {
    let _ = killpg(nix::unistd::Pid::from_raw(0), signal);
}

impl Terminal {
    pub fn find() -> Terminal {
        let device = File::open("/dev/tty").ok();
        let our_group = Pid::from_raw(getpgrp().as_raw());
        Terminal {
            // This needs `/proc`, which is the only way to find a job that has no group of its own.
            job_starts_in_our_group: device.is_some()
                && our_group.is_none()
                && ProcessInfo::of(rustix::process::getpid()).is_some(),
            device: device.zip(our_group),
            job_group: None,
            job_wants_terminal: io::stdin().is_terminal() && io::stdout().is_terminal(),
            job_had_terminal: false,
            is_job_suspended: false,
            pending_suspension: None,
            detects_ctrl_c: false,
            detector: None,
        }
    }

    fn foreground_group(&self) -> Option<Pid> {
        tcgetpgrp(&self.device.as_ref()?.0).ok()
    }

    fn take_foreground(&self) {
        if let Some((device, our_group)) = &self.device {
            let _ = tcsetpgrp(device, *our_group);
        }
    }

    fn is_with_job(&self) -> bool {
        self.job_group.is_some() && self.foreground_group() == self.job_group
    }

    fn is_ours(&self) -> bool {
        self.device.as_ref().is_some_and(|(_, ours)| self.foreground_group() == Some(*ours))
    }

    /// Returns which process group a job gets if it starts now, and whether it gets the terminal.
    pub fn placement(&self) -> Placement {
        if self.job_starts_in_our_group {
            Placement::InQlocksGroup
        } else if self.job_wants_terminal && self.is_ours() {
            Placement::Foreground
        } else {
            Placement::Background
        }
    }

    /// Makes Ctrl-C count as an interruption even when the terminal sends it to the job alone. For
    /// that a [`CtrlCDetector`] will join the job's group, if that group can ever get the terminal.
    pub fn detect_ctrl_c(&mut self) {
        self.detects_ctrl_c = self.device.is_some();
    }

    /// Ends the detector, and returns the signal of a key that told the job to stop.
    pub fn finish_ctrl_c_detector(&mut self) -> Option<Signal> {
        self.detector.take()?.finish()
    }

    pub fn handle_job_start(&mut self, command: Pid) {
        self.job_group = Some(command);
        if self.detects_ctrl_c {
            self.detector = CtrlCDetector::start(command);
        }
        if self.job_starts_in_our_group {
            let _ = setpgid(None, None);
        }
    }

    /// Takes the foreground back from a job that is over.
    pub fn reclaim(&mut self) {
        if self.is_with_job() || self.foreground_group().is_some_and(is_group_empty) {
            self.job_had_terminal = true;
            self.job_wants_terminal = false;
            self.take_foreground();
        }
    }

    /// Takes the foreground back if all that is left of the job is in other groups, because Ctrl-C
    /// can then reach it only through us.
    pub fn reclaim_if_unused(&mut self) {
        if self.is_with_job() && self.job_group.is_some_and(is_group_empty) {
            self.reclaim();
        }
    }

    /// Deals with the job having been suspended by `signal`, and returns what to send to the job.
    pub fn handle_job_suspension(&mut self, signal: Signal) -> Option<Signal> {
        self.is_job_suspended = true;
        if let Some(ours) = self.pending_suspension.take() {
            return self.handle_own_suspension(ours);
        }
        if matches!(signal, SIGTTIN | SIGTTOU) && self.device.is_some() {
            self.job_wants_terminal = true;
            if self.is_ours() || self.is_with_job() {
                return Some(SIGCONT);
            }
            // If no shell controls our group, the system does not suspend it, and we continue the
            // job at once. The pause keeps that from becoming a busy loop.
            thread::sleep(Duration::from_millis(20));
            signal_our_group(signal);
        } else if self.is_with_job() {
            // Ctrl-Z reached only the job, but the shell waits for our whole group to be suspended.
            self.take_foreground();
            signal_our_group(SIGTSTP);
        }
        None
    }

    /// Deals with a signal that would suspend us, and returns what to send to the job. The job is
    /// suspended first, because nothing renews its lock while we are suspended.
    pub fn handle_own_suspension(&mut self, signal: Signal) -> Option<Signal> {
        if signal != SIGTSTP && self.is_with_job() {
            // Another command of our pipeline has tried to use the terminal, so our group takes the
            // terminal back from the job and goes on.
            self.job_wants_terminal = false;
            self.take_foreground();
            signal_our_group(SIGCONT);
            return None;
        }
        if self.is_job_suspended {
            raise_unblocked(signal);
            return Some(SIGCONT);
        }
        self.pending_suspension = Some(signal);
        Some(signal)
    }

    /// Gives the terminal to a job that is about to be continued, if it wants it and we have it.
    pub fn prepare_to_continue(&mut self) {
        if let (Some((device, _)), Some(job_group)) = (&self.device, self.job_group)
            && self.job_wants_terminal
            && self.is_ours()
        {
            let _ = tcsetpgrp(device, job_group);
        }
        self.is_job_suspended = false;
        self.pending_suspension = None;
    }

    /// Ends this process by INT, after Ctrl-C has ended the job. A shell script that called us
    /// stops only if it got the signal itself and its command died of it.
    pub fn pass_interrupt_to_shell(&self) {
        let has_shell = self.is_ours() && getsid(None) != Ok(getpid());
        if has_shell {
            if self.job_had_terminal {
                signal_our_group(SIGINT);
            }
            raise_unblocked(SIGINT);
        }
    }
}
