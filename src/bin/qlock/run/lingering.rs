//! Saying what a job still waits for when its command has ended.

use rustix::process::Pid;

use super::family::Family;
use crate::output::{note, quoted, shown};

/// The most processes that the message names.
const NAMED: usize = 5;

/// The job has the lock `name`, and its orphans go to `root`. No part of it was born before `since`.
pub fn tell(name: &[u8], root: Pid, since: u64) {
    let mut family = Family::new(root, since, None);
    let members = family.as_mut().map(Family::count).unwrap_or_default();
    let mut rest: Vec<_> = (members.iter().map(|member| &member.process))
        .filter(|process| !process.is_dead)
        .map(|process| format!("{} (pid {})", shown(&process.name), process.id.number))
        .collect();
    if rest.len() > NAMED {
        let others = rest.split_off(NAMED).len();
        rest.push(format!("and {others} more"));
    }
    let rest = if rest.is_empty() { String::new() } else { format!(": {}", rest.join(", ")) };
    note(format!(
        "the command has ended, but we are keeping the lock {} until what it started has ended too{rest}. With -o it is released when the command exits",
        quoted(name)
    ));
}
