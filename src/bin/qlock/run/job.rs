//! A running job: signalling all of it, and telling when it is over.
//!
//! Where no [`Family`] can be found, the job is the process group of its first process.

use std::iter;

use nix::sys::signal::Signal::{self, *};
use nix::unistd::getpgid;
use rustix::io::Errno;
use rustix::process::{
    Pid, WaitId, WaitIdOptions, WaitOptions, WaitStatus, getpid, test_kill_process_group, wait,
    waitid,
};

use super::family::{Family, Member};
use super::line::Report;
use super::process::{Identity, Process};
use crate::signals::INTERRUPTING;

pub struct Job {
    first: Pid,
    /// The first process as `/proc` shows it.
    entry: Option<Process>,
    /// Whether the first process is our child and not yet reaped. So long, its pid and its group's id are its own.
    is_pinned: bool,
    /// Whether the group that the first process was made leader of may still have members.
    has_group: bool,
    family: Option<Family>,
}

/// Makes this process the parent of its descendants' orphans.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(getpid()));
}

/// The children that have ended or stopped, orphans too. Those that another thread started are left to it.
pub fn reap() -> impl Iterator<Item = (Pid, WaitStatus)> {
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
    #[cfg(target_os = "linux")]
    let options = options | WaitOptions::from_bits_retain(nix::libc::__WNOTHREAD.cast_unsigned());
    iter::from_fn(move || wait(options).ok()?)
}

pub fn has_children() -> bool {
    has_child(WaitId::All)
}

pub fn has_child(which: WaitId<'_>) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(which, options), Err(Errno::CHILD))
}

pub fn is_empty(group: Pid) -> bool {
    test_kill_process_group(group) == Err(Errno::SRCH)
}

fn raw(pid: Pid) -> nix::unistd::Pid {
    nix::unistd::Pid::from_raw(pid.as_raw_pid())
}

impl Job {
    /// The job that began with `first`, and whose orphans go to `root`. No part of it was born before `since`.
    pub fn new(first: Pid, root: Pid, since: u64) -> Job {
        let parent = Process::of(root).map(|root| root.id.number);
        let entry = Process::of(first).filter(|entry| Some(entry.parent) == parent);
        Job {
            first,
            is_pinned: root == getpid() && has_child(WaitId::Pid(first)),
            has_group: !is_empty(first),
            family: Family::new(root, since, entry.as_ref()),
            entry,
        }
    }

    /// A job that has come to this process from a dead watcher, and that another thread reaps.
    pub fn orphaned(first: Pid, since: u64) -> Job {
        Job { is_pinned: false, ..Job::new(first, getpid(), since) }
    }

    /// These children of the root, and all below them, belong to other jobs.
    pub fn spare(&mut self, watchers: &[Identity]) {
        self.family.iter_mut().for_each(|family| family.spare(watchers));
    }

    /// Whether this process will learn how the first one ends.
    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    /// What it means for the job that one of our children has ended or stopped.
    pub fn hear(&mut self, pid: Pid, status: WaitStatus) -> Option<Report> {
        let is_first = self.is_pinned && pid == self.first;
        let Some(signal) = status.stopping_signal() else {
            self.is_pinned &= !is_first;
            return is_first.then_some(Report::Ended(status.as_raw()));
        };
        // After the first process, its orphans speak for the job. Only its group can get the terminal.
        let signal = Signal::try_from(signal).ok()?;
        let speaks = is_first
            || (!self.is_pinned
                && (signal == SIGTSTP || getpgid(Some(raw(pid))) == Ok(raw(self.first))));
        speaks.then_some(Report::Stopped(signal))
    }

    /// Signals the first process's group, if it is known to be the job's. A fork cannot slip past this.
    fn signal_group(&self, signal: Signal) -> bool {
        self.has_group
            && (self.is_pinned || self.family.is_none())
            && nix::sys::signal::killpg(raw(self.first), signal).is_ok()
    }

    /// Sends each signal to each process once.
    fn signal_all(&mut self, signals: &[Signal]) {
        let members =
            self.family.as_mut().map(|family| family.count().to_vec()).unwrap_or_default();
        for signal in signals {
            let done =
                self.signal_group(*signal).then(|| Some(self.entry.as_ref()?.id.number)).flatten();
            let is_left =
                |member: &&Member| !member.is_nested && Some(member.process.group) != done;
            members.iter().filter(is_left).for_each(|member| member.process.signal(*signal));
        }
    }

    /// Passes a signal on. Those of job control go to the group alone, as from a terminal.
    pub fn pass_on(&mut self, signal: Signal) {
        let is_job_control = matches!(signal, SIGTSTP | SIGTTIN | SIGTTOU | SIGCONT | SIGWINCH);
        if is_job_control && self.signal_group(signal) {
            return;
        }
        self.signal_all(&[signal]);
        // One whose parent dies of this must not pass for a daemon.
        if INTERRUPTING.contains(&signal) {
            self.family.iter_mut().for_each(Family::keep);
        }
    }

    /// Begins to stop the job. What is suspended is woken to handle it.
    pub fn terminate(&mut self) {
        self.signal_all(&[SIGTERM, SIGCONT]);
        self.family.iter_mut().for_each(Family::close);
    }

    /// Call it until the job is over.
    pub fn kill(&mut self) {
        self.signal_group(SIGSTOP);
        self.family.iter_mut().for_each(Family::kill);
        self.signal_group(SIGKILL);
    }

    /// Counts the job's processes now. That makes the next count quick, and is all there is to go by if their root dies.
    pub fn remember(&mut self) {
        let _ = self.family.as_mut().map(Family::count);
    }

    pub fn lose_root(&mut self) {
        let group = self.entry.as_ref().map(|entry| entry.id.number);
        self.family.iter_mut().for_each(|family| family.lose_root(group));
    }

    /// Whether nothing is left. `is_root` says that all of it descends from this process.
    pub fn is_over(&mut self, is_root: bool) -> bool {
        if self.is_pinned {
            return false;
        }
        self.has_group = self.has_group && !is_empty(self.first);
        match &mut self.family {
            None => !self.has_group,
            Some(_) if is_root && !has_children() => true,
            // `/proc` may hide other users' processes, which the group still shows.
            Some(family) => !(is_root && self.has_group) && family.is_empty(),
        }
    }
}
