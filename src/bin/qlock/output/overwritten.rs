//! Telling the user about locks whose keys another program has overwritten.

use quorumlock::Status;

use super::{note, quoted};

/// Prints a message for each such lock, which names the key and says what to do. It returns how
/// many of the locks cannot be read on a majority of the nodes.
pub fn note_overwritten(locks: &[Status]) -> usize {
    let mut unreadable = 0;
    for lock in locks {
        let Some(error) = lock.overwritten_key() else { continue };
        let (name, advice) = (quoted(lock.name()), error.advice().unwrap_or_default());
        note(format!("lock {name} cannot be read on {error}. {advice}"));
        let answers = lock.nodes().iter().filter(|node| node.error().is_none()).count();
        unreadable += usize::from(answers <= lock.nodes().len() / 2);
    }
    unreadable
}
