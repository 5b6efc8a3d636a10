//! Telling the user which processes keep the lock after the command has ended.

use rustix::process::Pid;

use super::process_tree::{JobMember, ProcessTree};
use crate::output::{note, printable, quoted};

/// The most processes that the message names.
const MOST_NAMED: usize = 5;

/// Names what is left of the job that has the lock `name`, and whose orphans `root` adopts.
pub fn note_lingering_processes(name: &[u8], root: Pid, born_since: u64) {
    let mut left = Vec::new();
    if let Some(mut tree) = ProcessTree::new(root, born_since, None) {
        for JobMember { process, .. } in tree.scan() {
            if !process.is_dead {
                left.push(format!("{} (pid {})", printable(&process.name), process.id.number));
            }
        }
    }
    if left.len() > MOST_NAMED {
        let others = left.split_off(MOST_NAMED).len();
        left.push(format!("and {others} more"));
    }
    let left = if left.is_empty() { String::new() } else { format!(": {}", left.join(", ")) };
    note(format!(
        "the command has ended, but we are keeping the lock {} until what it started has ended too{left}. With -o it is released when the command exits",
        quoted(name)
    ));
}
