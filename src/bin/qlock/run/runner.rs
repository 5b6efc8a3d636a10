//! From a command and a guard to an exit status.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use quorumlock::LockGuard;
use rustix::io::Errno;

use super::job::adopt_orphans;
use super::line::{Order, Place};
use super::schedule::{Timing, now};
use super::supervisor::{Ending, Stop, Supervisor, deadlines};
use super::terminal::Terminal;
use super::watcher::Watcher;
use crate::connect::Connection;
use crate::exit::{CANNOT_RUN, Exit, Failure, LOST, MAX_HOLD, NOT_FOUND, SYSTEM, by_signal};
use crate::nesting::{HELD_VARIABLE, held_around};
use crate::nodes::Nodes;
use crate::output::shown;
use crate::signals::Signals;
use crate::take::{Purpose, Request, Wanted};
use crate::trace::connect;

/// All that a job needs, made ready while the lock is still being taken.
pub struct Runner {
    connection: Connection,
    signals: Signals,
    timing: Timing,
    terminal: Terminal,
    watcher: Watcher,
    was_interrupted: bool,
}

impl Runner {
    pub fn prepare(nodes: &Nodes, timing: Timing) -> Result<Runner, Failure> {
        let (signals, terminal) = (Signals::take_over()?, Terminal::find());
        // If the watcher dies, the job comes to us.
        adopt_orphans();
        let watcher = Watcher::start(signals.inherited, terminal.place() != Place::Ours, &[])?;
        let connection = connect(nodes)?;
        Ok(Runner { connection, signals, timing, terminal, watcher, was_interrupted: false })
    }

    pub fn request<'a>(&'a self, wanted: &'a Wanted, program: &'a OsString) -> Request<'a> {
        Request {
            client: &self.connection.0,
            wanted,
            purpose: Purpose::Job(program),
            signals: &self.signals,
        }
    }

    /// Runs the command `words` under the lock on `names`. When it returns, all of the job has ended.
    pub fn run(&mut self, words: &[OsString], names: &[OsString], guard: &LockGuard) -> Exit {
        // Slow nodes may have taken so much of the lease that the job would be stopped at once.
        if deadlines(guard, self.timing).term < now() + self.timing.tick {
            guard.extend(self.timing.lease)?;
        }
        let variables = [
            ("QLOCK_NAME", names.join("\n".as_ref())),
            ("QLOCK_FENCING_TOKEN", guard.fencing_token().to_string().into()),
            (HELD_VARIABLE, held_around(names, guard).into()),
        ];
        let variables = variables.map(|(name, value)| [name.into(), value].join("=".as_ref()));
        let mut ending = self.supervise(words, &variables, guard);
        // It may have been killed during a long wait.
        if matches!(ending, Ending::Unstarted) {
            self.watcher =
                Watcher::start(self.signals.inherited, self.terminal.place() != Place::Ours, &[])?;
            ending = self.supervise(words, &variables, guard);
        }
        self.terminal.reclaim();
        match ending {
            Ending::Own(status) => {
                self.was_interrupted = status.signal() == Some(Signal::SIGINT as i32);
                Ok(match status.code() {
                    Some(code) => code.try_into().unwrap_or(u8::MAX),
                    None => by_signal(status.signal().unwrap_or_default()),
                })
            }
            Ending::Refused(error) => Err(refused(&words[0], &error)),
            Ending::Unstarted => Err(self.stopped(Stop::Unwatched, guard)),
            Ending::Stopped(stop) => Err(self.stopped(stop, guard)),
        }
    }

    fn supervise(
        &mut self,
        words: &[OsString],
        variables: &[OsString],
        guard: &LockGuard,
    ) -> Ending {
        let Runner { signals, timing, terminal, watcher, .. } = self;
        let variables = variables.iter().cloned().map(Order::Variable);
        watcher.tell(words.iter().cloned().map(Order::Word).chain(variables));
        Supervisor::start(guard, *timing, signals, terminal, watcher).wait()
    }

    fn stopped(&self, stop: Stop, guard: &LockGuard) -> Failure {
        match (stop, guard.check()) {
            (Stop::MaxHold, _) => {
                let limit = humantime::format_duration(self.timing.max_hold);
                Failure::new(MAX_HOLD, format!("the job was stopped at its --max-hold of {limit}"))
            }
            (Stop::Lease, Err(error)) => {
                Failure::new(LOST, format!("the job was stopped: {error}"))
            }
            (Stop::Lease, Ok(())) => Failure::new(
                LOST,
                "the job was stopped: its lock was not renewed in time, and was about to be lost",
            ),
            (Stop::Unwatched, _) => Failure::new(
                SYSTEM,
                "the job cannot run without its watcher, which was killed or was refused a thread",
            ),
        }
    }

    /// Call it when the lock has been released.
    pub fn finish(self, exit: Exit) -> Exit {
        drop((self.connection, self.watcher));
        if self.was_interrupted && exit.is_ok() {
            self.terminal.share_interrupt();
        }
        exit
    }
}

fn refused(program: &OsString, error: &io::Error) -> Failure {
    let code = match Errno::from_io_error(error) {
        Some(Errno::TIMEDOUT) => {
            return Failure::new(LOST, "the lease ran out before the job could start");
        }
        Some(Errno::NOENT) => NOT_FOUND,
        Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => SYSTEM,
        _ => CANNOT_RUN,
    };
    Failure::new(code, format!("cannot run {}: {error}", shown(program.as_encoded_bytes())))
}
