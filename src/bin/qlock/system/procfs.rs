//! Reading processes from Linux's `/proc`, and signalling them. On other systems none is found.
//!
//! `/proc` may belong to an outer PID namespace, and then it does not list a process under its pid.
//! So a process's name in `/proc` is called its *number* here.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::DirEntryExt;

use nix::sys::signal::Signal;
use rustix::process::Pid;

/// This identifies a process for good. The system may give the same number to a later process, but
/// not in the same clock tick, so the two differ in when they were `born`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ProcessIdentity {
    pub number: i32,
    pub born: u64,
}

#[derive(Clone)]
pub struct ProcessInfo {
    pub id: ProcessIdentity,
    pub name: Vec<u8>,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub is_dead: bool,
}

fn own_number() -> Option<i32> {
    fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()
}

/// Tells whether the numbers in `/proc` are the pids that system calls take.
fn numbers_are_pids() -> bool {
    own_number() == Some(rustix::process::getpid().as_raw_pid())
}

#[cfg(target_os = "linux")]
fn outer_number(pid: Pid) -> Option<i32> {
    use std::os::fd::AsRawFd;

    let handle = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok()?;
    let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd())).ok()?;
    facts.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok())
}

#[cfg(not(target_os = "linux"))]
fn outer_number(_: Pid) -> Option<i32> {
    None
}

/// Returns the number of the newest process or thread.
pub fn latest_process_number() -> Option<i32> {
    let load = fs::read_to_string("/proc/loadavg").ok().filter(|_| numbers_are_pids())?;
    load.split_whitespace().next_back()?.parse().ok()
}

/// Returns the number of each process, with the inode of its folder. A later process with the same
/// number gets another inode, so a change shows without reading the folder.
pub fn list_processes() -> impl Iterator<Item = (i32, u64)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
}

impl ProcessInfo {
    pub fn of(pid: Pid) -> Option<ProcessInfo> {
        ProcessInfo::numbered(if numbers_are_pids() {
            pid.as_raw_pid()
        } else {
            outer_number(pid)?
        })
    }

    /// Returns `None` if there is no such process, and also if the number is that of a thread.
    pub fn numbered(number: i32) -> Option<ProcessInfo> {
        let mut stat = [0; 2048];
        let length = File::open(format!("/proc/{number}/stat")).ok()?.read(&mut stat).ok()?;
        ProcessInfo::parse(number, &stat[..length])
    }

    fn parse(number: i32, stat: &[u8]) -> Option<ProcessInfo> {
        // The name may hold any bytes, brackets and spaces too.
        let open = stat.iter().position(|byte| *byte == b'(')?;
        let close = stat.iter().rposition(|byte| *byte == b')')?;
        let fields: Vec<_> = str::from_utf8(&stat[close + 1..]).ok()?.split_whitespace().collect();
        // The fields are numbered as in proc_pid_stat(5).
        let field = |place: usize| fields.get(place - 3).copied();
        let is_thread = field(38)? == "-1";
        let process = ProcessInfo {
            id: ProcessIdentity { number, born: field(22)?.parse().ok()? },
            name: stat.get(open + 1..close)?.to_vec(),
            parent: field(4)?.parse().ok()?,
            group: field(5)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            // A process whose first thread has ended looks like a zombie while the others run.
            is_dead: matches!((field(3)?, field(20)?), ("Z" | "X", "0" | "1")),
        };
        (!is_thread).then_some(process)
    }

    /// Returns the same process as it is now, or `None` if it has gone.
    pub fn read_again(&self) -> Option<ProcessInfo> {
        ProcessInfo::numbered(self.id.number).filter(|now| now.id == self.id)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == name.as_bytes()
    }

    /// Tells whether this is a child of `parent`. The ages are compared too, because a process that
    /// is older than `parent` is the child of an earlier process with the same number.
    pub fn is_child_of(&self, parent: ProcessIdentity) -> bool {
        self.parent == parent.number && self.id.born >= parent.born
    }

    /// Signals this process, and never another that has its number by now.
    pub fn signal(&self, signal: Signal) {
        // An open folder always stands for the same process, so it is opened first and checked
        // afterwards.
        let Ok(folder) = File::open(format!("/proc/{}", self.id.number)) else { return };
        if self.read_again().is_some()
            && !signal_through_folder(&folder, signal)
            && numbers_are_pids()
        {
            let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.id.number), signal);
        }
    }
}

/// Signals the process whose folder in `/proc` is open. It returns false if the system lacks that
/// call, as Linux did before 5.1, or a sandbox forbids it.
#[cfg(target_os = "linux")]
fn signal_through_folder(folder: &File, signal: Signal) -> bool {
    rustix::process::Signal::from_named_raw(signal as i32).is_some_and(|signal| {
        let sent = rustix::process::pidfd_send_signal(folder, signal);
        matches!(sent, Ok(()) | Err(rustix::io::Errno::SRCH))
    })
}

#[cfg(not(target_os = "linux"))]
fn signal_through_folder(_: &File, _: Signal) -> bool {
    false
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_that_has_only_the_number_of_an_earlier_one_is_not_signalled() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let present = ProcessInfo::of(Pid::from_child(&child)).unwrap();
        let mut earlier = present.clone();
        earlier.id.born -= 1;
        earlier.signal(Signal::SIGKILL);
        present.signal(Signal::SIGTERM);
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
    }

    #[test]
    fn a_name_cannot_pass_for_the_fields_after_it() {
        let rest: Vec<_> = (4..=52).map(|place| place.to_string()).collect();
        let stat = [&b"7 (a) Z 1 \n\xff) S "[..], rest.join(" ").as_bytes()].concat();
        let process = ProcessInfo::parse(7, &stat).unwrap();
        assert_eq!((process.parent, process.session, process.id.born), (4, 6, 22));
        assert_eq!((&*process.name, process.is_dead), (&b"a) Z 1 \n\xff"[..], false));
    }
}
