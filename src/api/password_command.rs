//! Running the shell command that prints a password. Nothing that it prints gets into an error.

use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use crossbeam_channel::bounded;

use super::files;
use crate::clock;

/// A command is killed after this long, because its node cannot connect until it has ended.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Runs `command` for `node`, and returns what it printed.
pub(super) fn run(command: &str, node: &str) -> Result<String, String> {
    let mut shell = shell(command);
    shell.env("QLOCK_NODE", node).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = shell.spawn().map_err(|error| format!("cannot run the command: {error}"))?;
    match wait_for_output(&mut child) {
        Ok((_, Some(status))) if !status.success() => Err(format!("the command failed ({status})")),
        Ok((printed, _)) => Ok(printed),
        Err(error) => {
            kill(&mut child);
            let _ = child.wait();
            Err(format!("cannot read the command's output: {error}"))
        }
    }
}

/// Waits for the child's output and exit status. There is no status if the application has reaped
/// the child itself.
fn wait_for_output(child: &mut Child) -> io::Result<(String, Option<ExitStatus>)> {
    let deadline = clock::now() + TIME_LIMIT;
    let too_slow = || io::Error::other(format!("it had not ended after {TIME_LIMIT:?}"));
    let output = child.stdout.take();
    let (sender, receiver) = bounded(1);
    // A pipe has no read timeout, so another thread does the reading.
    thread::Builder::new().spawn(move || {
        if let Some(output) = output {
            let _ = sender.send(files::text_of(output));
        }
    })?;
    let printed = receiver.recv_timeout(TIME_LIMIT).map_err(|_| too_slow())??;
    loop {
        match child.try_wait() {
            Ok(None) if clock::has_passed(deadline) => return Err(too_slow()),
            Ok(None) => thread::sleep(Duration::from_millis(1)),
            status => return Ok((printed, status.ok().flatten())),
        }
    }
}

/// Makes the shell's command. It gets a process group of its own, so that its children can be
/// killed with it.
#[cfg(unix)]
fn shell(command: &str) -> Command {
    use std::os::unix::process::CommandExt;

    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).process_group(0);
    shell
}

#[cfg(unix)]
fn kill(child: &mut Child) {
    use rustix::process::{Pid, Signal, kill_process_group};

    let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
}

#[cfg(not(unix))]
fn shell(command: &str) -> Command {
    let mut shell = Command::new("cmd");
    shell.arg("/C");
    #[cfg(windows)]
    std::os::windows::process::CommandExt::raw_arg(&mut shell, command);
    shell
}

#[cfg(not(unix))]
fn kill(child: &mut Child) {
    let _ = child.kill();
}
