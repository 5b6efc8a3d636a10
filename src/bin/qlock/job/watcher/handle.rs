//! Starting a watcher from `qlock`, and talking to it.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::{Mutex, MutexGuard};

use crossbeam_channel::Receiver;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, waitid, waitpid,
};

use super::messages::{Placement, WatcherOrder, WatcherReport, receive_messages};
use crate::job::process_tree::WATCHER_NAME;
use crate::system::children::has_child;
use crate::system::procfs::{ProcessIdentity, ProcessInfo};
use crate::system::signals::InheritedSignals;
use crate::system::this_process::this_program;
use crate::system::threads::lock_mutex;

/// `qlock`'s handle on a watcher. If it is dropped while the watcher has a job, the watcher stops
/// the job.
pub struct WatcherHandle {
    /// It is `None` once the watcher has been reaped.
    pub pid: Option<Pid>,
    pub reports: Receiver<WatcherReport>,
    pub has_job: bool,
    /// It is `None` on a system that has no `/proc`.
    pub id: Option<ProcessIdentity>,
    socket: UnixStream,
}

/// Locks the list of this process's watchers.
pub fn living_watchers() -> MutexGuard<'static, Vec<ProcessIdentity>> {
    static LIVING: Mutex<Vec<ProcessIdentity>> = Mutex::new(Vec::new());
    lock_mutex(&LIVING)
}

impl WatcherHandle {
    /// Starts a watcher for a job with this `placement`. The `orders` are written before it starts,
    /// so that it gets them even if this process is stopped right afterwards.
    pub fn start(
        inherited: InheritedSignals,
        placement: Placement,
        orders: &[WatcherOrder],
    ) -> io::Result<WatcherHandle> {
        WatcherHandle::spawn(inherited, placement, orders)
            .map_err(|error| io::Error::other(format!("cannot start the job's watcher: {error}")))
    }

    fn spawn(
        inherited: InheritedSignals,
        placement: Placement,
        orders: &[WatcherOrder],
    ) -> io::Result<WatcherHandle> {
        let (mut socket, theirs) = UnixStream::pair()?;
        for order in orders {
            socket.write_all(&order.to_bytes())?;
        }
        let mut command = this_program(WATCHER_NAME)?;
        command.arg(theirs.as_raw_fd().to_string());
        // A job can get into our group only by inheriting it, so its watcher leaves the group
        // later.
        if placement != Placement::InQlocksGroup {
            command.process_group(0);
        }
        let prepare = move || {
            fcntl_setfd(&theirs, FdFlags::empty())?;
            inherited.restore()
        };
        let mut living = living_watchers();
        #[expect(unsafe_code, reason = "no other child may inherit the socket")]
        // SAFETY: `prepare` makes only async-signal-safe system calls, and allocates nothing.
        let pid = Pid::from_child(&unsafe { command.pre_exec(prepare) }.spawn()?);
        let id = ProcessInfo::of(pid).map(|process| process.id);
        living.extend(id);
        drop(living);
        Ok(WatcherHandle {
            pid: Some(pid),
            id,
            reports: receive_messages(&socket, WatcherReport::read)?,
            has_job: false,
            socket,
        })
    }

    /// Sends orders to the watcher. A failed write is ignored. It means that the watcher is dead,
    /// which `reports` shows too.
    pub fn send(&self, orders: impl IntoIterator<Item = WatcherOrder>) {
        let bytes: Vec<_> = orders.into_iter().flat_map(|order| order.to_bytes()).collect();
        self.resume_if_stopped();
        let _ = (&self.socket).write_all(&bytes);
    }

    /// Continues a watcher that someone has stopped, because a stopped watcher cannot keep the
    /// deadlines.
    pub fn resume_if_stopped(&self) {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        if let Some(pid) = self.pid
            && let Ok(Some(_)) = waitid(WaitId::Pid(pid), options)
        {
            self.resume();
        }
    }

    pub fn resume(&self) {
        if let Some(pid) = self.pid {
            let _ = kill_process(pid, Signal::CONT);
        }
    }

    /// Kills the watcher. When this returns, it is gone and its children have become ours.
    pub fn kill_and_reap(&mut self) {
        // Another thread may have reaped the watcher, and then its pid may be another process's.
        if let Some(pid) = self.pid.take()
            && has_child(WaitId::Pid(pid))
        {
            let _ = kill_process(pid, Signal::KILL);
            let _ = waitpid(Some(pid), WaitOptions::empty());
        }
    }
}

impl Drop for WatcherHandle {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        if !self.has_job {
            self.kill_and_reap();
        }
        living_watchers().retain(|id| Some(*id) != self.id);
    }
}
