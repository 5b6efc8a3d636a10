//! Signalling all of a running job, and telling when it is over.
//!
//! On a system without `/proc` there is no [`ProcessTree`], and the job is only the command's
//! process group.

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::killpg;
use nix::unistd::getpgid;
use rustix::process::{Pid, WaitId, WaitStatus, getpid};

use super::process_tree::ProcessTree;
use super::watcher::messages::WatcherReport;
use crate::system::children::{has_child, has_children, is_group_empty};
use crate::system::procfs::{ProcessIdentity, ProcessInfo};
use crate::system::signals::INTERRUPTING;

pub struct RunningJob {
    /// The pid of the command, which is also the id of the process group that it was started in.
    command: Pid,
    /// The command's number in `/proc`, which differs from its pid inside a PID namespace.
    command_number: Option<i32>,
    /// Whether the command is our child and has not been reaped. While that holds, the system
    /// cannot give its pid or its group's id to another process.
    is_command_our_child: bool,
    /// Whether the command's process group may still have members.
    has_group: bool,
    /// Whether this process is the watcher that started the job. Then all of the job descends from
    /// it, so the job is over if it has no children.
    was_started_here: bool,
    tree: Option<ProcessTree>,
}

fn to_nix(pid: Pid) -> nix::unistd::Pid {
    nix::unistd::Pid::from_raw(pid.as_raw_pid())
}

impl RunningJob {
    /// Follows the job that began with `command`, and whose orphans `root` adopts. No process of
    /// it is older than the clock tick `born_since`.
    pub fn new(command: Pid, root: Pid, born_since: u64) -> RunningJob {
        let root_number = ProcessInfo::of(root).map(|root| root.id.number);
        let info = ProcessInfo::of(command).filter(|info| Some(info.parent) == root_number);
        RunningJob {
            command,
            command_number: info.as_ref().map(|info| info.id.number),
            is_command_our_child: root == getpid() && has_child(WaitId::Pid(command)),
            has_group: !is_group_empty(command),
            was_started_here: false,
            tree: ProcessTree::new(root, born_since, info.as_ref()),
        }
    }

    /// Follows the job whose `command` this watcher has just started.
    pub fn started_here(command: Pid) -> RunningJob {
        RunningJob { was_started_here: true, ..RunningJob::new(command, getpid(), 0) }
    }

    /// Follows a job that a dead watcher has left to this process. Another thread may reap the
    /// command at any time, so its pid cannot be relied on.
    pub fn orphaned(command: Pid, born_since: u64) -> RunningJob {
        RunningJob { is_command_our_child: false, ..RunningJob::new(command, getpid(), born_since) }
    }

    /// Leaves these children of the root alone, with all below them, because they run other jobs.
    pub fn set_other_watchers(&mut self, watchers: &[ProcessIdentity]) {
        if let Some(tree) = &mut self.tree {
            tree.set_other_watchers(watchers);
        }
    }

    /// While this is true, the command's exit status is still to come to this process.
    pub fn is_command_our_child(&self) -> bool {
        self.is_command_our_child
    }

    /// Notes that a child of ours has ended or stopped, and returns what that means for the job.
    pub fn handle_child(&mut self, pid: Pid, status: WaitStatus) -> Option<WatcherReport> {
        let is_command = self.is_command_our_child && pid == self.command;
        let Some(signal) = status.stopping_signal() else {
            if !is_command {
                return None;
            }
            self.is_command_our_child = false;
            return Some(WatcherReport::CommandEnded(status.as_raw()));
        };
        let signal = Signal::try_from(signal).ok()?;
        let is_job_suspended = if self.is_command_our_child {
            is_command
        } else {
            // Once the command has ended, the job counts as suspended if one of its orphans is. An
            // orphan that was suspended by any signal but TSTP counts only if it is in the
            // command's group, because no other group can be given the terminal.
            signal == SIGTSTP || getpgid(Some(to_nix(pid))) == Ok(to_nix(self.command))
        };
        is_job_suspended.then_some(WatcherReport::Suspended(signal))
    }

    /// Signals the command's group if its id is known to be still the job's, and tells whether it
    /// did. Unlike a scan, this cannot miss a process that is being forked.
    fn signal_group(&self, signal: Signal) -> bool {
        self.has_group
            && (self.is_command_our_child || self.tree.is_none())
            && killpg(to_nix(self.command), signal).is_ok()
    }

    /// Sends each signal to each process of the job, and to none twice.
    fn signal_all(&mut self, signals: &[Signal]) {
        let members = match &mut self.tree {
            Some(tree) => tree.scan().to_vec(),
            None => Vec::new(),
        };
        for &signal in signals {
            let signalled_group =
                if self.signal_group(signal) { self.command_number } else { None };
            for member in &members {
                if !member.is_nested && Some(member.process.group) != signalled_group {
                    member.process.signal(signal);
                }
            }
        }
    }

    /// Passes a signal on. A signal of job control goes only to the command's group, as it would
    /// from a terminal.
    pub fn pass_on(&mut self, signal: Signal) {
        let is_job_control = matches!(signal, SIGTSTP | SIGTTIN | SIGTTOU | SIGCONT | SIGWINCH);
        if is_job_control && self.signal_group(signal) {
            return;
        }
        self.signal_all(&[signal]);
        // A process whose parent dies of this signal must not be taken for a daemon.
        if INTERRUPTING.contains(&signal)
            && let Some(tree) = &mut self.tree
        {
            tree.keep_members();
        }
    }

    /// Sends TERM, and then CONT so that a suspended process can handle it.
    pub fn terminate(&mut self) {
        self.signal_all(&[SIGTERM, SIGCONT]);
        if let Some(tree) = &mut self.tree {
            tree.begin_stopping();
        }
    }

    /// Kills the job. One call may miss a process that is being forked, so repeat it until the job
    /// is over.
    pub fn kill(&mut self) {
        self.signal_group(SIGSTOP);
        if let Some(tree) = &mut self.tree {
            tree.kill();
        }
        self.signal_group(SIGKILL);
    }

    /// Finds the job's processes now, so that the next scan is quick, and so that they are known
    /// if their root dies.
    pub fn scan(&mut self) {
        if let Some(tree) = &mut self.tree {
            tree.scan();
        }
    }

    pub fn handle_death_of_root(&mut self) {
        if let Some(tree) = &mut self.tree {
            tree.handle_death_of_root(self.command_number);
        }
    }

    /// Tells whether nothing is left of the job. The watcher that started it can often tell without
    /// a scan.
    pub fn is_over(&mut self) -> bool {
        if self.is_command_our_child {
            return false;
        }
        self.has_group = self.has_group && !is_group_empty(self.command);
        match &mut self.tree {
            None => !self.has_group,
            Some(_) if self.was_started_here && !has_children() => true,
            // `/proc` may hide other users' processes, but they still keep the group in use.
            Some(_) if self.was_started_here && self.has_group => false,
            Some(tree) => tree.is_empty(),
        }
    }
}
