//! A descriptor's users: the processes that have it open, and their descendants. They are its job.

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

use super::marks::{Probe, Slot, marks_in};
use crate::run::{Process, listing, now};

/// The names of the two processes behind a descriptor's lock.
pub const KEEPER: &str = "lock-keeper";
pub const WATCHER: &str = "keeper-watcher";
/// How often one kill looks for processes that were born while it was under way.
const CHASES: usize = 20;
/// How often to look whether the users have ended.
const STEP: Duration = Duration::from_millis(10);
/// The longest pause between two kills of a user that will not die, such as one under `sudo`.
const SLOWEST_KILL: Duration = Duration::from_secs(1);

pub struct Users<'a> {
    pub probe: &'a Probe,
    pub slot: Slot,
    errors: Option<Errors>,
}

/// The caller's standard error.
enum Errors {
    File(File),
    /// A pipe or a terminal. Keeping it open would keep its reader waiting, so it is found again when it is needed.
    Stream(Metadata),
}

impl<'a> Users<'a> {
    /// `locked` is the file that the descriptor has open.
    pub fn new(probe: &'a Probe, slot: Slot, locked: &Path) -> Users<'a> {
        let errors = || {
            let file = File::from(io::stderr().as_fd().try_clone_to_owned().ok()?);
            match file.metadata().ok()? {
                // It may be the very descriptor whose closing we wait for.
                found if is_same(&found, locked) => None,
                found if found.is_file() => Some(Errors::File(file)),
                found => Some(Errors::Stream(found)),
            }
        };
        Users { probe, slot, errors: errors() }
    }

    /// Tells them why they are about to be stopped.
    pub fn explain(&self, reason: impl Display) {
        let line =
            format!("qlock: stopping the processes that hold a descriptor's lock: {reason}\n");
        let file = match &self.errors {
            None => None,
            Some(Errors::File(file)) => file.try_clone().ok(),
            Some(Errors::Stream(stream)) => self.find(Vec::new()).iter().find_map(|user| {
                let link = format!("/proc/{}/fd/2", user.id.number);
                let mut options = File::options();
                options.write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
                is_same(stream, link.as_ref()).then(|| options.open(link).ok())?
            }),
        };
        let _ = file.map(|mut file| file.write_all(line.as_bytes()));
    }

    pub fn signal(&self, signal: Signal) {
        send(&self.find(Vec::new()), signal);
    }

    /// Sends TERM, and KILL after the `grace` or at the `deadline`. It returns when they have all ended.
    pub fn stop(&self, grace: Duration, deadline: Duration) {
        let _ = self.probe.mark_held(self.slot, None);
        let began = now();
        let mut users = self.find(Vec::new());
        // A suspended process is woken to handle TERM, but only while the lock still protects it.
        if now() < deadline {
            send(&users, SIGTERM);
            send(&users, SIGCONT);
        }
        // KILL starts early by the time that it takes to find them all again.
        let lead = (now() - began).saturating_mul(2).min(grace / 2);
        let kill_at = deadline.saturating_sub(lead).min(now() + grace);

        let mut pause = Duration::from_millis(1);
        while users.iter().any(is_alive) || self.probe.is_wanted(self.slot) {
            if now() < kill_at {
                thread::sleep(STEP.min(kill_at.saturating_sub(now())));
                // A child that has closed the descriptor can be found only while its parent lives.
                if now() + lead < kill_at {
                    users = with_descendants(users, &everyone());
                }
            } else {
                users = self.kill(users);
                thread::sleep(pause);
                pause = (pause * 5 / 4).min(SLOWEST_KILL);
            }
        }
    }

    /// Freezes them all, and only then kills them, so that none sees another die and acts on it.
    fn kill(&self, mut users: Vec<Process>) -> Vec<Process> {
        for _ in 0..CHASES {
            users.retain(is_alive);
            send(&users, SIGSTOP);
            let frozen: Vec<_> = users.iter().map(|user| user.id).collect();
            users = self.find(users);
            if users.iter().all(|user| frozen.contains(&user.id)) {
                break;
            }
        }
        // Children go first, because the system wakes a stopped group when its last parent dies.
        users.iter().rev().for_each(|user| user.signal(SIGKILL));
        users
    }

    /// The present users. Those that are `known` stay users, whatever they have closed since.
    fn find(&self, mut known: Vec<Process>) -> Vec<Process> {
        let everyone = everyone();
        for process in &everyone {
            if !known.iter().any(|user| user.id == process.id) && self.has_it_open(process) {
                known.push(process.clone());
            }
        }
        with_descendants(known, &everyone)
    }

    fn has_it_open(&self, process: &Process) -> bool {
        let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", process.id.number));
        let mut marks = (descriptors.into_iter().flatten().flatten())
            .flat_map(|descriptor| marks_in(&descriptor.path()).unwrap_or_default());
        marks.any(|(slot, _)| slot == self.slot)
    }
}

/// The living processes, except for keepers and their watchers, which a user may have adopted.
fn everyone() -> Vec<Process> {
    let is_ours =
        |process: &Process| [KEEPER, WATCHER].iter().any(|name| process.name == name.as_bytes());
    let all = listing().filter_map(|(number, _)| Process::numbered(number));
    all.filter(|process| !process.is_dead && !is_ours(process)).collect()
}

/// Those of `users` that are among `everyone`, and then their descendants.
fn with_descendants(mut users: Vec<Process>, everyone: &[Process]) -> Vec<Process> {
    users.retain(|user| everyone.iter().any(|process| process.id == user.id));
    let mut next = 0;
    while let Some(parent) = users.get(next).map(|user| user.id) {
        for child in everyone.iter().filter(|process| process.parent == parent.number) {
            // One that is older than its parent had an earlier parent with the same number.
            if child.id.born >= parent.born && !users.iter().any(|user| user.id == child.id) {
                users.push(child.clone());
            }
        }
        next += 1;
    }
    users
}

fn is_alive(process: &Process) -> bool {
    process.again().is_some_and(|process| !process.is_dead)
}

fn send(users: &[Process], signal: Signal) {
    users.iter().for_each(|user| user.signal(signal));
}

fn is_same(file: &Metadata, path: &Path) -> bool {
    path.metadata().is_ok_and(|other| (other.dev(), other.ino()) == (file.dev(), file.ino()))
}
