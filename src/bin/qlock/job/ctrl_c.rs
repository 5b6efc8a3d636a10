//! Learning that the user has pressed Ctrl-C or Ctrl-\ at a job that has the terminal.
//!
//! The terminal signals the job's process group, which `qlock` is not in. So a small process, the
//! detector, joins that group with the signals blocked. When the command has ended, the detector
//! exits with the number of the signal that is pending, or with 0.

use std::os::unix::process::CommandExt;
use std::process::{Child, ExitCode, Stdio};
use std::{env, io};

use nix::sys::signal::Signal::{self, SIGINT, SIGQUIT};
use rustix::process::{Pid, kill_process};

use crate::system::signals::is_pending;
use crate::system::this_process::this_program;

/// The detector has this name in `ps`.
const DETECTOR_NAME: &str = "lock-sentry";

pub struct CtrlCDetector(Child);

impl CtrlCDetector {
    /// Starts the detector, which inherits our blocked signals. It returns `None` if the `group`
    /// has ended already.
    pub fn start(group: Pid) -> Option<CtrlCDetector> {
        let mut command = this_program(DETECTOR_NAME).ok()?;
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.process_group(group.as_raw_pid()).spawn().ok().map(CtrlCDetector)
    }

    /// Ends the detector by closing its input, and returns the signal of the key that was pressed.
    pub fn finish(mut self) -> Option<Signal> {
        // The detector is in the job's group, so it may have been killed or stopped with the job.
        if !matches!(self.0.try_wait(), Ok(None)) {
            return None;
        }
        let _ = kill_process(Pid::from_child(&self.0), rustix::process::Signal::CONT);
        Signal::try_from(self.0.wait().ok()?.code()?).ok()
    }
}

/// Does the detector's work and returns its exit status, if this process was started as one.
pub fn run_if_detector() -> Option<ExitCode> {
    if env::args_os().next()? != DETECTOR_NAME {
        return None;
    }
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    let pressed = [SIGINT, SIGQUIT].into_iter().find(|signal| is_pending(*signal));
    Some(pressed.map_or(0, |signal| signal as u8).into())
}
