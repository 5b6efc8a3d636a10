//! How far a worker has got with its list.

use std::sync::{Arc, Mutex};

use crate::sync::lock;

/// A live view of how far [`OnceEach::run_on`](crate::OnceEach::run_on) has got with its list.
/// Clones show the same counts.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Counts>>);

/// The numbers behind a [`Progress`], whose methods say what each means.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) read: u64,
    pub(super) is_read: bool,
    pub(super) is_over: bool,
    pub(super) succeeded: u64,
    pub(super) skipped: u64,
    pub(super) failed: u64,
    /// This counts how often the list has repeated an item. A repeat counts as read, but not as
    /// succeeded, skipped or failed, so `left` has to subtract it.
    pub(super) repeated: u64,
}

impl Progress {
    pub(super) fn change(&self, change: impl FnOnce(&mut Counts)) {
        change(&mut lock(&self.0));
    }

    /// Returns how many items have been read from the list.
    pub fn read(&self) -> u64 {
        lock(&self.0).read
    }

    /// Returns whether the list has been read to its end.
    pub fn is_read(&self) -> bool {
        lock(&self.0).is_read
    }

    /// Returns whether no more items will be taken, as after an outage.
    ///
    /// `run_on` cannot return while it waits for the list's next item. So an iterator that may
    /// block for long should end once this is true.
    pub fn is_over(&self) -> bool {
        lock(&self.0).is_over
    }

    /// Returns how many items this worker has done successfully.
    pub fn succeeded(&self) -> u64 {
        lock(&self.0).succeeded
    }

    /// Returns how many items were done earlier, or by other workers.
    pub fn skipped(&self) -> u64 {
        lock(&self.0).skipped
    }

    /// Returns how many items have been given up.
    pub fn failed(&self) -> u64 {
        lock(&self.0).failed
    }

    /// Returns how many of the items that have been read are under way or still to come.
    pub fn left(&self) -> u64 {
        let Counts { read, succeeded, skipped, failed, repeated, .. } = *lock(&self.0);
        read.saturating_sub(succeeded + skipped + failed + repeated)
    }
}
