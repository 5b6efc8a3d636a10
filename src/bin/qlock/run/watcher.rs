//! `qlock`'s side of the watcher: the process that starts the job, adopts its orphans, and stops it
//! in time even if `qlock` is killed or stopped.
//!
//! It is this program under another name, in a process group of its own and without the job's
//! arguments, so that neither `pkill qlock` nor a signal to `qlock`'s group reaches it.

use std::env;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_channel::Receiver;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, waitid, waitpid,
};

use super::family::WATCHER;
use super::job::has_child;
use super::line::{Order, Report, listen};
use super::process::{Identity, Process};
use crate::signals::Inherited;

/// Dropping it while it `has_job` stops the job.
pub struct Watcher {
    /// `None` once it is reaped.
    pub pid: Option<Pid>,
    /// When it started, as `/proc` counts.
    pub born: u64,
    pub reports: Receiver<Report>,
    pub has_job: bool,
    id: Option<Identity>,
    line: UnixStream,
}

/// The watchers that this process has.
pub fn living() -> MutexGuard<'static, Vec<Identity>> {
    static LIVING: Mutex<Vec<Identity>> = Mutex::new(Vec::new());
    LIVING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The command that starts this program under another `name`.
pub fn this_program(name: &str) -> io::Result<Command> {
    // This link works even after an upgrade has replaced the file.
    let program = PathBuf::from("/proc/self/exe");
    let mut command = Command::new(if program.exists() { program } else { env::current_exe()? });
    command.arg0(name);
    Ok(command)
}

impl Watcher {
    /// Unless it is to stand `apart`, it stays in our process group until it has started the job there.
    /// It finds a few `orders` waiting, even if we are stopped the moment that it is born.
    pub fn start(inherited: Inherited, apart: bool, orders: &[Order]) -> io::Result<Watcher> {
        Watcher::spawn(inherited, apart, orders)
            .map_err(|error| io::Error::other(format!("cannot start the job's watcher: {error}")))
    }

    fn spawn(inherited: Inherited, apart: bool, orders: &[Order]) -> io::Result<Watcher> {
        let (line, theirs) = UnixStream::pair()?;
        orders.iter().try_for_each(|order| (&line).write_all(&order.write()))?;
        let mut command = this_program(WATCHER)?;
        command.arg(theirs.as_raw_fd().to_string());
        if apart {
            command.process_group(0);
        }
        let prepare = move || {
            fcntl_setfd(&theirs, FdFlags::empty())?;
            inherited.restore()
        };
        let mut living = living();
        #[expect(unsafe_code, reason = "no other child may inherit the socket")]
        // SAFETY: `prepare` makes only async-signal-safe system calls, and allocates nothing.
        let pid = Pid::from_child(&unsafe { command.pre_exec(prepare) }.spawn()?);
        let id = Process::of(pid).map(|process| process.id);
        living.extend(id);
        drop(living);
        Ok(Watcher {
            pid: Some(pid),
            id,
            born: id.map_or(0, |id| id.born),
            reports: listen(&line, Report::read)?,
            has_job: false,
            line,
        })
    }

    /// A watcher that cannot be told is dead, and the end of its reports says so.
    pub fn tell(&self, orders: impl IntoIterator<Item = Order>) {
        let bytes: Vec<_> = orders.into_iter().flat_map(|order| order.write()).collect();
        self.wake();
        let _ = (&self.line).write_all(&bytes);
    }

    /// Someone may have stopped it.
    pub fn wake(&self) {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        if self.pid.is_some_and(|pid| matches!(waitid(WaitId::Pid(pid), options), Ok(Some(_)))) {
            self.resume();
        }
    }

    pub fn resume(&self) {
        let _ = self.pid.map(|pid| kill_process(pid, Signal::CONT));
    }

    /// Ends it if it has not ended, and waits until its children are ours.
    pub fn bury(&mut self) {
        // Another thread may have reaped it, and then its pid is no longer its own.
        if let Some(pid) = self.pid.take().filter(|pid| has_child(WaitId::Pid(*pid))) {
            let _ = kill_process(pid, Signal::KILL);
            let _ = waitpid(Some(pid), WaitOptions::empty());
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.line.shutdown(Shutdown::Both);
        if !self.has_job {
            self.bury();
        }
        living().retain(|id| Some(*id) != self.id);
    }
}
