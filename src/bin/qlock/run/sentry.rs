//! Learning that the user has pressed Ctrl-C at a job that has the terminal.
//!
//! The terminal signals the job's process group, which `qlock` is not in. So a small process, the
//! sentry, joins that group with the signals blocked, and in the end says which of them are pending.

use std::os::unix::process::CommandExt;
use std::process::{Child, ExitCode, Stdio};
use std::{env, io};

use nix::sys::signal::Signal::{self, SIGINT, SIGQUIT};
use rustix::process::{Pid, kill_process};

use super::watcher::this_program;
use crate::signals::is_pending;

const SENTRY: &str = "lock-sentry";

pub struct Sentry(Child);

impl Sentry {
    /// It inherits our blocked signals. There is none if the `group` has ended already.
    pub fn post(group: Pid) -> Option<Sentry> {
        let mut command = this_program(SENTRY).ok()?;
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.process_group(group.as_raw_pid()).spawn().ok().map(Sentry)
    }

    /// Ends it, and returns the signal of the key that was pressed.
    pub fn dismiss(mut self) -> Option<Signal> {
        // It may have been killed or stopped with the job.
        if !matches!(self.0.try_wait(), Ok(None)) {
            return None;
        }
        let _ = kill_process(Pid::from_child(&self.0), rustix::process::Signal::CONT);
        Signal::try_from(self.0.wait().ok()?.code()?).ok()
    }
}

/// The sentry's whole life, if this process was started as one. It lasts until its input ends.
pub fn stand() -> Option<ExitCode> {
    env::args_os().next().filter(|name| name == SENTRY)?;
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    let pressed = [SIGINT, SIGQUIT].into_iter().find(|signal| is_pending(*signal));
    Some(pressed.map_or(0, |signal| signal as u8).into())
}
