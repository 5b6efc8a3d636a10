//! The name and priority of this process, and starting its program again as a helper process.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use rustix::process::setpriority_process;

/// Returns a command that starts this program under another `name`.
pub fn this_program(name: &str) -> io::Result<Command> {
    // This link works even after an upgrade has replaced the file.
    let program = PathBuf::from("/proc/self/exe");
    let mut command = Command::new(if program.exists() { program } else { env::current_exe()? });
    command.arg0(name);
    Ok(command)
}

/// Sets the name that `ps` shows and `pkill` matches.
pub fn set_process_name(name: &str) {
    let _ = fs::write("/proc/self/comm", name);
}

/// Takes the highest priority if that is allowed, so that a busy machine does not make us late.
pub fn raise_priority() {
    let _ = setpriority_process(None, -20);
}
