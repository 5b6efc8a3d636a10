//! Finding and stopping a descriptor's users, which are the processes that have it open and their
//! descendants.

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::thread;
use std::time::Duration;

use nix::libc;
use nix::sys::signal::Signal::{self, SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use super::marks::{MarkArea, ReopenedFile, marks_in};
use crate::job::timing::{FIRST_KILL_PAUSE, kill_lead, next_kill_pause};
use crate::system::clock::now;
use crate::system::procfs::{ProcessInfo, list_processes};

/// The names of the two processes behind a descriptor's lock.
pub const KEEPER_NAME: &str = "lock-keeper";
pub const KEEPER_WATCHER_NAME: &str = "keeper-watcher";
/// One kill makes at most this many passes over the processes that were born while it was under
/// way.
const MOST_PASSES: usize = 20;
/// How often to look whether the users have ended.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The users are told this if the deadline for TERM passes.
pub const NOT_RENEWED: &str = "it was not renewed in time, and was about to be lost";

pub struct DescriptorUsers<'a> {
    pub reopened: &'a ReopenedFile,
    pub area: MarkArea,
    stderr: Option<CallerStderr>,
}

/// The caller's standard error, where the users are told why they are stopped.
enum CallerStderr {
    File(File),
    /// This is a pipe or a terminal. Keeping it open would keep its reader waiting, so it is opened
    /// again through a user when it is needed.
    Stream(Metadata),
}

impl<'a> DescriptorUsers<'a> {
    /// Remembers the caller's standard error, so call this before the process detaches. `locked` is
    /// the file that the descriptor has open.
    pub fn new(reopened: &'a ReopenedFile, area: MarkArea, locked: &Path) -> DescriptorUsers<'a> {
        let find_stderr = || {
            let file = File::from(io::stderr().as_fd().try_clone_to_owned().ok()?);
            match file.metadata().ok()? {
                // It may be the locked descriptor itself, and a copy would keep the lock for ever.
                found if is_same_file(&found, locked) => None,
                found if found.is_file() => Some(CallerStderr::File(file)),
                found => Some(CallerStderr::Stream(found)),
            }
        };
        DescriptorUsers { reopened, area, stderr: find_stderr() }
    }

    /// Tells the users why they are about to be stopped.
    pub fn explain(&self, reason: impl Display) {
        let line =
            format!("qlock: stopping the processes that hold a descriptor's lock: {reason}\n");
        if let Some(mut stderr) = self.open_stderr() {
            let _ = stderr.write_all(line.as_bytes());
        }
    }

    fn open_stderr(&self) -> Option<File> {
        let stream = match self.stderr.as_ref()? {
            CallerStderr::File(file) => return file.try_clone().ok(),
            CallerStderr::Stream(stream) => stream,
        };
        let mut options = File::options();
        options.write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        for user in self.find(Vec::new()) {
            let link = format!("/proc/{}/fd/2", user.id.number);
            if is_same_file(stream, link.as_ref())
                && let Ok(file) = options.open(link)
            {
                return Some(file);
            }
        }
        None
    }

    pub fn signal(&self, signal: Signal) {
        send(&self.find(Vec::new()), signal);
    }

    /// Sends TERM, and KILL after the `grace` or at the `deadline`. It returns when all users have
    /// ended.
    pub fn stop(&self, grace: Duration, deadline: Duration) {
        let _ = self.reopened.mark_held(self.area, None);
        let began = now();
        let mut users = self.find(Vec::new());
        // A suspended process is woken to handle TERM, but only while the lock still protects it.
        if now() < deadline {
            send(&users, SIGTERM);
            send(&users, SIGCONT);
        }
        let lead = kill_lead(now() - began, grace);
        let kill_at = deadline.saturating_sub(lead).min(now() + grace);

        let mut pause = FIRST_KILL_PAUSE;
        while users.iter().any(is_alive) || self.reopened.is_wanted(self.area) {
            if now() < kill_at {
                thread::sleep(POLL_INTERVAL.min(kill_at.saturating_sub(now())));
                // A child that has closed the descriptor can be found only while its parent lives.
                if now() + lead < kill_at {
                    users = with_descendants(users, &living_processes());
                }
            } else {
                users = self.kill(users);
                thread::sleep(pause);
                pause = next_kill_pause(pause);
            }
        }
    }

    /// Freezes all users, and only then kills them, so that none sees another die and acts on it.
    fn kill(&self, mut users: Vec<ProcessInfo>) -> Vec<ProcessInfo> {
        for _ in 0..MOST_PASSES {
            users.retain(is_alive);
            send(&users, SIGSTOP);
            let frozen: Vec<_> = users.iter().map(|user| user.id).collect();
            users = self.find(users);
            if users.iter().all(|user| frozen.contains(&user.id)) {
                break;
            }
        }
        // Children go first, because the system wakes a stopped group when its last parent dies.
        for user in users.iter().rev() {
            user.signal(SIGKILL);
        }
        users
    }

    /// Returns the present users. Those that are `known` stay users, whatever they have closed
    /// since.
    fn find(&self, mut known: Vec<ProcessInfo>) -> Vec<ProcessInfo> {
        let living = living_processes();
        for process in &living {
            if !known.iter().any(|user| user.id == process.id) && self.has_descriptor_open(process)
            {
                known.push(process.clone());
            }
        }
        with_descendants(known, &living)
    }

    fn has_descriptor_open(&self, process: &ProcessInfo) -> bool {
        let Ok(descriptors) = fs::read_dir(format!("/proc/{}/fdinfo", process.id.number)) else {
            return false;
        };
        descriptors.flatten().any(|descriptor| {
            let marks = marks_in(&descriptor.path()).unwrap_or_default();
            marks.iter().any(|(area, _)| *area == self.area)
        })
    }
}

/// Returns the living processes. Keepers and their watchers are left out, because a user may have
/// adopted them, and they must not be stopped as its descendants.
fn living_processes() -> Vec<ProcessInfo> {
    let is_ours = |process: &ProcessInfo| {
        process.is_named(KEEPER_NAME) || process.is_named(KEEPER_WATCHER_NAME)
    };
    let all = list_processes().filter_map(|(number, _)| ProcessInfo::numbered(number));
    all.filter(|process| !process.is_dead && !is_ours(process)).collect()
}

/// Returns those of `users` that are among `living`, and then their descendants.
fn with_descendants(mut users: Vec<ProcessInfo>, living: &[ProcessInfo]) -> Vec<ProcessInfo> {
    users.retain(|user| living.iter().any(|process| process.id == user.id));
    let mut next = 0;
    while let Some(parent) = users.get(next).map(|user| user.id) {
        for child in living {
            if child.is_child_of(parent) && !users.iter().any(|user| user.id == child.id) {
                users.push(child.clone());
            }
        }
        next += 1;
    }
    users
}

fn is_alive(process: &ProcessInfo) -> bool {
    process.read_again().is_some_and(|process| !process.is_dead)
}

fn send(users: &[ProcessInfo], signal: Signal) {
    for user in users {
        user.signal(signal);
    }
}

fn is_same_file(file: &Metadata, path: &Path) -> bool {
    path.metadata().is_ok_and(|other| (other.dev(), other.ino()) == (file.dev(), file.ino()))
}
