//! Runs blocking work side by side on scoped threads.

use std::io;
use std::panic::resume_unwind;
use std::thread::{self, ScopedJoinHandle};

use crate::format::fault::Fault;

/// Does `work` for each number below `count`, each on a scoped thread.
pub(crate) fn at_once<T: Send>(
    count: usize,
    work: impl Fn(usize) -> Result<T, Fault> + Sync,
) -> Vec<Result<T, Fault>> {
    let work = &work;
    thread::scope(|scope| {
        let start = |number| thread::Builder::new().spawn_scoped(scope, move || work(number));
        let threads: Vec<_> = (0..count).map(start).collect();
        threads.into_iter().map(joined).collect()
    })
}

/// Waits for a thread's result. A thread that the system refused gives a fault.
pub(super) fn joined<T>(
    thread: io::Result<ScopedJoinHandle<'_, Result<T, Fault>>>,
) -> Result<T, Fault> {
    thread.map_err(Fault::no_thread)?.join().unwrap_or_else(|panic| resume_unwind(panic))
}
