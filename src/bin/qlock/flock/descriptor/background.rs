//! Starting a process that outlives the command, and keeps nothing of its caller's open.

use std::fs::{self, File};
use std::io;
use std::os::fd::RawFd;
use std::path::Path;

use nix::unistd::{self, ForkResult, Pid};

/// Copies this process, and returns the copy's pid to the original. Call it only before any thread starts.
pub fn fork() -> io::Result<Option<Pid>> {
    #[expect(
        unsafe_code,
        reason = "the copy goes on with the options and descriptors that we have"
    )]
    // SAFETY: the process has one thread, so the copy finds no lock held and nothing half done.
    match unsafe { unistd::fork() } {
        Ok(ForkResult::Parent { child }) => Ok(Some(child)),
        Ok(ForkResult::Child) => Ok(None),
        Err(error) => Err(io::Error::other(format!("cannot start a process: {error}"))),
    }
}

/// The descriptors that the caller has left open for this process.
pub struct Inheritance {
    numbers: Vec<RawFd>,
    null: File,
}

impl Inheritance {
    /// Call it before this process opens anything.
    pub fn list() -> io::Result<Inheritance> {
        let entries = fs::read_dir("/proc/self/fd")?.flatten();
        let mut numbers: Vec<RawFd> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        // The list itself took a descriptor, which is closed by now.
        numbers.retain(|number| {
            *number > 2 && Path::new(&format!("/proc/self/fd/{number}")).is_symlink()
        });
        Ok(Inheritance { numbers, null: File::options().read(true).write(true).open("/dev/null")? })
    }

    /// Closes them all, leaves the caller's session and terminal, and goes by another `name`.
    pub fn give_up(&self, name: &str) {
        let _ = unistd::setsid();
        let _ = fs::write("/proc/self/comm", name);
        let _ = unistd::dup2_stdin(&self.null);
        let _ = unistd::dup2_stdout(&self.null);
        let _ = unistd::dup2_stderr(&self.null);
        for number in &self.numbers {
            let _ = unistd::close(*number);
        }
    }
}
