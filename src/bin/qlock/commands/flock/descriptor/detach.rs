//! Starting a process that outlives the command, and keeps nothing of its caller's open.

use std::fs::{self, File};
use std::io;
use std::os::fd::RawFd;
use std::path::Path;

use nix::unistd::{self, ForkResult, Pid};

use crate::system::this_process::set_process_name;

/// Copies this process, and returns the copy's pid in the original and `None` in the copy. Call
/// this only before any thread starts.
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
pub struct InheritedDescriptors {
    numbers: Vec<RawFd>,
    null: File,
}

impl InheritedDescriptors {
    /// Lists the descriptors above standard error. Call this before the process opens anything, or
    /// its own descriptors would be listed too.
    pub fn list() -> io::Result<InheritedDescriptors> {
        let entries = fs::read_dir("/proc/self/fd")?.flatten();
        let mut numbers: Vec<RawFd> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        // Reading the folder took a descriptor, which is listed too. It is closed by now, so it is
        // left out here.
        numbers.retain(|number| {
            *number > 2 && Path::new(&format!("/proc/self/fd/{number}")).is_symlink()
        });
        Ok(InheritedDescriptors {
            numbers,
            null: File::options().read(true).write(true).open("/dev/null")?,
        })
    }

    /// Closes them all, leaves the caller's session and terminal, and gives this process a new
    /// `name`.
    pub fn detach(&self, name: &str) {
        let _ = unistd::setsid();
        set_process_name(name);
        let _ = unistd::dup2_stdin(&self.null);
        let _ = unistd::dup2_stdout(&self.null);
        let _ = unistd::dup2_stderr(&self.null);
        for number in &self.numbers {
            let _ = unistd::close(*number);
        }
    }
}
