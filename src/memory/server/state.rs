//! Everything that a command can read or change.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::channels::Channels;
use super::keyspace::Keyspace;

/// The server's data, its channels, and the faults that a test has set.
#[derive(Default)]
pub(super) struct ServerState {
    pub(super) now: Duration,
    pub(super) keys: Keyspace,
    pub(super) channels: Channels,
    /// These are the names of the commands that the ACL denies.
    pub(super) denied: Vec<String>,
    /// `INFO` replies with this, whichever sections are asked for.
    pub(super) info: Option<String>,
    pub(super) is_out_of_memory: bool,
    /// This is true once the running script has called a write command, even one that changed
    /// nothing. From then on Redis lets the script write although memory is short.
    pub(super) has_written: bool,
}

impl ServerState {
    /// Starts a client's command.
    pub(super) fn begin(&mut self, now: Duration) {
        self.now = now;
        self.has_written = false;
        self.keys.set_time(i64::try_from(now.as_millis()).unwrap_or(i64::MAX));
    }
}

/// The state, as the server and its Lua callbacks share it. They never lock it at the same time.
#[derive(Clone, Default)]
pub(super) struct SharedState(Arc<Mutex<ServerState>>);

impl SharedState {
    pub(super) fn lock(&self) -> MutexGuard<'_, ServerState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
