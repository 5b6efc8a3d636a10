//! How far a worker has got with its list.

use std::sync::{Arc, Mutex};

use crate::sync::lock;

/// The counts of a list while [`OnceEach::run_on`](crate::OnceEach::run_on) goes through it. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Counts>>);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) read: u64,
    pub(super) is_read: bool,
    pub(super) is_over: bool,
    pub(super) succeeded: u64,
    pub(super) skipped: u64,
    pub(super) failed: u64,
    /// Items that came again, and are counted once.
    pub(super) repeated: u64,
}

impl Progress {
    pub(super) fn change(&self, change: impl FnOnce(&mut Counts)) {
        change(&mut lock(&self.0));
    }

    /// How many items have been read.
    pub fn read(&self) -> u64 {
        lock(&self.0).read
    }

    /// Whether the list has been read to its end.
    pub fn is_read(&self) -> bool {
        lock(&self.0).is_read
    }

    /// Whether no more items will be taken, as after an outage. `run_on` cannot return while it waits for
    /// the list's next item, so a list that may block for long should end when this is true.
    pub fn is_over(&self) -> bool {
        lock(&self.0).is_over
    }

    /// How many items have succeeded here.
    pub fn succeeded(&self) -> u64 {
        lock(&self.0).succeeded
    }

    /// How many items were done earlier, or by other workers.
    pub fn skipped(&self) -> u64 {
        lock(&self.0).skipped
    }

    /// How many items have been given up.
    pub fn failed(&self) -> u64 {
        lock(&self.0).failed
    }

    /// How many of the items that have been read are under way or still to come.
    pub fn left(&self) -> u64 {
        let Counts { read, succeeded, skipped, failed, repeated, .. } = *lock(&self.0);
        read.saturating_sub(succeeded + skipped + failed + repeated)
    }
}
