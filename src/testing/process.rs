//! A server process and a folder that cannot outlive this process.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// A shell that runs a command if this process dies. It waits for its input to close, which happens
/// even when this process is killed and runs no destructors.
#[derive(Debug)]
struct Cleanup(Child);

impl Cleanup {
    fn start(command: &str, argument: impl AsRef<OsStr>) -> io::Result<Cleanup> {
        let shell = Command::new("/bin/sh")
            .args(["-c", &format!("read -r _; {command} \"$1\""), "sh"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A group of its own keeps the shell alive through a Ctrl-C that is meant for us.
            .process_group(0)
            .spawn();
        shell.map(Cleanup)
    }

    fn cancel(&mut self) {
        end(&mut self.0);
    }
}

fn end(child: &mut Child) {
    let _ = child.kill();
    let _ = child.wait();
}

/// A child process that is killed when this is dropped.
#[derive(Debug)]
pub(super) struct Process {
    child: Child,
    cleanup: Cleanup,
}

impl Process {
    pub(super) fn spawn(command: &mut Command) -> io::Result<Process> {
        let mut child = command.spawn()?;
        let cleanup =
            Cleanup::start("kill -9", child.id().to_string()).inspect_err(|_| end(&mut child))?;
        Ok(Process { child, cleanup })
    }

    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(super) fn has_exited(&mut self) -> io::Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    pub(super) fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The child is reaped last, so that its id cannot pass to another process while the cleanup
        // shell could still kill it.
        let _ = self.child.kill();
        self.cleanup.cancel();
        let _ = self.child.wait();
    }
}

/// A temporary folder that is removed when this is dropped.
#[derive(Debug)]
pub(super) struct Folder {
    folder: TempDir,
    cleanup: Cleanup,
}

impl Folder {
    pub(super) fn new() -> io::Result<Folder> {
        let folder = TempDir::with_prefix("quorumlock-")?;
        Ok(Folder { cleanup: Cleanup::start("rm -rf --", folder.path())?, folder })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.cleanup.cancel();
    }
}
