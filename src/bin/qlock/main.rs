//! `qlock` runs a job under a lock, and shows and repairs locks. It uses only the library's public
//! API.
//!
//! Each folder imports only those below it in this table:
//!
//! | folder | what it holds |
//! |---|---|
//! | `commands/` | A file or a folder for each command. Start with `commands/run.rs`. |
//! | `job/` | Running a job, and stopping it before its lock is lost |
//! | `client/` | Connecting to the nodes, and waiting for a lock |
//! | `cli/` | The options, the help, and reading the command line |
//! | `output/` | Messages, tables and JSON |
//! | `system/` | Signals, processes, threads and the clock |
//! | `exit.rs` | The exit statuses, and the `Failure` that carries one |

#[cfg(not(unix))]
compile_error!("qlock needs Unix process groups and signals");

mod cli;
mod client;
mod commands;
mod exit;
mod job;
mod output;
mod system;

use std::process::ExitCode;

use crate::cli::parse::parse_command_line;
use crate::job::ctrl_c::run_if_detector;
use crate::job::watcher::process::run_if_watcher;
use crate::output::note;
use crate::system::signals::die_by;

fn main() -> ExitCode {
    // `qlock` starts this same program under other names, as its helper processes.
    if let Some(code) = run_if_watcher() {
        return code;
    }
    if let Some(code) = run_if_detector() {
        return code;
    }
    match parse_command_line().and_then(commands::dispatch) {
        Ok(code) => ExitCode::from(code),
        Err(failure) => {
            if !failure.message.is_empty() {
                note(&failure.message);
            }
            if let Some(signal) = failure.signal {
                die_by(signal);
            }
            ExitCode::from(failure.code)
        }
    }
}
