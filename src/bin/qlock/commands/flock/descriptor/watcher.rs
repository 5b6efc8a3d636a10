//! The keeper's watcher stops a descriptor's users in time, even if the keeper is killed or
//! stopped.
//!
//! After each renewal the keeper sends it the times for TERM and KILL, through a pipe.
//!
//! | state | what happens | next state |
//! |---|---|---|
//! | idle | The first deadlines arrive, because the keeper has the lock. | watching |
//! | idle | The pipe is closed. | exits |
//! | watching | Later deadlines arrive. | watching |
//! | watching | TERM is due or the pipe is closed, and the lock is still wanted. | stopping |
//! | watching | The same, but the lock is no longer wanted. | exits |
//! | stopping | All users have ended, after TERM and if need be KILL. | exits |

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;
use std::{process, thread};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;

use super::detach::{InheritedDescriptors, fork};
use super::users::{DescriptorUsers, KEEPER_WATCHER_NAME, NOT_RENEWED};
use crate::job::timing::Deadlines;
use crate::system::clock::{LONGEST_SLEEP, nanos, now};
use crate::system::this_process::raise_priority;

/// The keeper's handle on its watcher. When it is dropped, the watcher stops any users that are
/// left, and the drop waits for that.
pub struct KeeperWatcherHandle {
    /// It is `None` once the watcher has ended.
    pid: Option<Pid>,
    pipe: Option<PipeWriter>,
}

impl KeeperWatcherHandle {
    /// Starts the watcher. Call this before any thread starts, because it forks. The watcher closes
    /// its copy of `report`, because `qlock flock` reads that pipe to its end.
    pub fn start(
        users: &DescriptorUsers<'_>,
        grace: Duration,
        inherited: &InheritedDescriptors,
        report: &mut Option<PipeWriter>,
    ) -> io::Result<KeeperWatcherHandle> {
        let (theirs, pipe) = io::pipe()?;
        // A watcher that is stopped reads nothing, and must not hold the keeper up.
        ioctl_fionbio(&pipe, true)?;
        if let Some(pid) = fork()? {
            return Ok(KeeperWatcherHandle { pid: Some(pid), pipe: Some(pipe) });
        }
        drop((pipe, report.take()));
        let _ = SigSet::all().thread_block();
        inherited.detach(KEEPER_WATCHER_NAME);
        raise_priority();
        watch(theirs, users, grace);
        process::exit(0)
    }

    /// Sends new deadlines. A time of zero for TERM says that the lock is lost, and that the users
    /// have been told why.
    pub fn send(&self, deadlines: Deadlines) {
        let message = [deadlines.term, deadlines.kill].map(|time| nanos(time).to_le_bytes());
        if let Some(mut pipe) = self.pipe.as_ref() {
            let _ = pipe.write_all(message.as_flattened());
        }
    }

    /// Tells whether the watcher is still there, and continues it if someone has stopped it.
    pub fn is_alive(&mut self) -> bool {
        self.pid = self.pid.filter(|pid| {
            waitpid(*pid, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive)
                && kill(*pid, Signal::SIGCONT).is_ok()
        });
        self.pid.is_some()
    }
}

impl Drop for KeeperWatcherHandle {
    fn drop(&mut self) {
        self.pipe = None;
        let began = now();
        while self.is_alive() {
            thread::sleep(((now() - began) / 4).clamp(Duration::from_micros(200), LONGEST_SLEEP));
        }
    }
}

fn watch(mut pipe: PipeReader, users: &DescriptorUsers<'_>, grace: Duration) {
    // Until the first message, the keeper is waiting for the lock.
    let Some(mut deadlines) = read_deadlines(&mut pipe) else { return };
    let reason = loop {
        // All messages are read before the deadline is checked, because only the last one counts.
        if is_readable(&pipe, deadlines.term.saturating_sub(now()).min(LONGEST_SLEEP)) {
            match read_deadlines(&mut pipe) {
                Some(latest) => deadlines = latest,
                None => break "the process that renews it was killed",
            }
        } else if now() >= deadlines.term {
            break NOT_RENEWED;
        }
    };
    if users.reopened.is_wanted(users.area) {
        if !deadlines.term.is_zero() {
            users.explain(reason);
        }
        users.stop(grace, deadlines.kill);
    }
}

fn read_deadlines(pipe: &mut PipeReader) -> Option<Deadlines> {
    let mut message = [[0; 8]; 2];
    pipe.read_exact(message.as_flattened_mut()).ok()?;
    let [term, kill] = message.map(|bytes| Duration::from_nanos(u64::from_le_bytes(bytes)));
    Some(Deadlines { term, kill })
}

/// Waits at most `timeout` for something to read, or for the other end to be closed.
pub fn is_readable(source: impl AsFd, timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).unwrap_or_default();
    poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&timeout)).is_ok_and(|ready| ready > 0)
}
