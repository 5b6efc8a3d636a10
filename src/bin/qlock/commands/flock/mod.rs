//! `flock` takes flock(1)'s command line, and gives a lock that other machines respect.

#[cfg(target_os = "linux")]
mod descriptor;
mod names;
mod two_read_locks;
mod with_command;

use crate::cli::flock::{FlockForm, FlockOptions};
use crate::cli::nodes::NodeOptions;
use crate::exit::Exit;

pub fn flock(nodes: &NodeOptions, flock: &FlockOptions) -> Exit {
    match flock.form()? {
        FlockForm::Command { words, .. } if flock.unlock => {
            with_command::run_unlocked(flock, &words)
        }
        FlockForm::Command { file, words } => {
            #[cfg(target_os = "linux")]
            descriptor::wait_for_releases(flock, file.as_ref());
            with_command::run(nodes, flock, file, &words)
        }
        #[cfg(target_os = "linux")]
        FlockForm::Descriptor(number) => descriptor::apply(nodes, flock, number),
        #[cfg(not(target_os = "linux"))]
        FlockForm::Descriptor(number) => Err(crate::exit::Failure::usage(format!(
            "descriptor {number} cannot be locked, because that needs Linux: use qlock flock FILE COMMAND"
        ))),
    }
}
