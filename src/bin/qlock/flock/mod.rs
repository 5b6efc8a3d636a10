//! `flock`: flock(1)'s command line, for a lock that other machines respect.

mod command;
#[cfg(target_os = "linux")]
mod descriptor;
mod names;
mod options;
mod readers;

use self::options::Form;
pub use self::options::{Flock, HELP};
use crate::exit::Exit;
use crate::nodes::Nodes;

pub fn flock(nodes: &Nodes, flock: &Flock) -> Exit {
    match flock.form()? {
        Form::Command { words, .. } if flock.unlock => command::run_unlocked(flock, &words),
        Form::Command { file, words } => {
            #[cfg(target_os = "linux")]
            descriptor::await_releases(flock, file.as_ref());
            command::run(nodes, flock, file, &words)
        }
        #[cfg(target_os = "linux")]
        Form::Descriptor(number) => descriptor::apply(nodes, flock, number),
        #[cfg(not(target_os = "linux"))]
        Form::Descriptor(number) => Err(crate::exit::Failure::usage(format!(
            "descriptor {number} cannot be locked, because that needs Linux: use qlock flock FILE COMMAND"
        ))),
    }
}
