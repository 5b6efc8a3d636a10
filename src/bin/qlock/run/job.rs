//! The job: a process group, which is over when its last member is.

use std::env;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, killpg};
use quorumlock::LockGuard;
use rustix::io::Errno;
use rustix::process::{Pid, getpid, test_kill_process_group};

use super::schedule::now;
use super::terminal::Terminal;
use super::watcher::{Order, Watcher};
use crate::args::Run;
use crate::exit::{CANNOT_RUN, Failure, LOST, NOT_FOUND};
use crate::output::shown;
use crate::take::{HELD_VARIABLE, held_around};

#[derive(Clone, Copy)]
pub struct Job(pub Pid);

pub fn command(run: &Run) -> Result<Command, Failure> {
    let shell =
        || env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("/bin/sh".into());
    let words = match &run.script {
        Some(script) => &vec![shell(), "-c".into(), script.clone()],
        None => &run.command,
    };
    let (program, arguments) = words.split_first().ok_or_else(|| {
        Failure::usage(
            "no command was given: put -- before it, as in qlock run NAME -- COMMAND, or use -c",
        )
    })?;
    let mut command = Command::new(program);
    command.args(arguments).env("QLOCK_NAME", run.wanted.names.join("\n".as_ref()));
    Ok(command)
}

pub fn describe_lock(command: &mut Command, run: &Run, guard: &LockGuard) {
    command.env("QLOCK_FENCING_TOKEN", guard.fencing_token().to_string());
    command.env(HELD_VARIABLE, held_around(&run.wanted.names, guard));
}

impl Job {
    /// Starts the job, unless it is `too_late` by then.
    ///
    /// The child itself reports to the watcher before it runs anything, so there is no moment at
    /// which killing `qlock` leaves a job that nobody knows of.
    pub fn start(
        mut command: Command,
        watcher: &Watcher,
        terminal: &Terminal,
        mask: SigSet,
        too_late: Duration,
    ) -> Result<Job, Failure> {
        // Orphans become our children, so that none stays a zombie and keeps the group alive.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(getpid()));

        let (line, offer) = (watcher.line.try_clone()?, terminal.offer()?);
        let prepare = move || {
            Order::Job(getpid()).send(&line)?;
            if now() >= too_late {
                return Err(Errno::TIMEDOUT.into());
            }
            if let Some(device) = &offer {
                let _ = rustix::termios::tcsetpgrp(device, getpid());
            }
            Ok(mask.thread_set_mask()?)
        };
        #[expect(unsafe_code, reason = "only the child can close the gap between fork and exec")]
        // SAFETY: `prepare` makes only async-signal-safe system calls, and allocates nothing.
        let spawned = unsafe { command.process_group(0).pre_exec(prepare) }.spawn();
        spawned.map(|child| Job(Pid::from_child(&child))).map_err(|error| {
            let code = match error.kind() {
                io::ErrorKind::NotFound => NOT_FOUND,
                io::ErrorKind::TimedOut => {
                    return Failure::new(LOST, "the lease ran out before the job could start");
                }
                _ => CANNOT_RUN,
            };
            Failure::new(
                code,
                format!("cannot run {}: {error}", shown(command.get_program().as_encoded_bytes())),
            )
        })
    }

    pub fn signal(self, signal: Signal) {
        let _ = killpg(nix::unistd::Pid::from_raw(self.0.as_raw_pid()), signal);
    }

    pub fn is_over(self) -> bool {
        test_kill_process_group(self.0) == Err(Errno::SRCH)
    }
}
