//! The interface that our sockets, the `redis` crate's connections and the server in memory share.

use std::time::Duration;

use redis::Value;

use crate::format::fault::Fault;

/// A listener reads for this long at a time. A read cannot be interrupted, so closing the client
/// may have to wait as long.
pub(crate) const LISTENING_STEP: Duration = Duration::from_millis(50);
/// A silent subscription is pinged this often. If it died unnoticed, the server would drop its
/// waiters from the queue again and again.
pub(crate) const PING_EVERY: Duration = Duration::from_secs(5);

/// Carries commands to one server, and its replies back.
pub(crate) trait Stream: Send {
    fn send(&mut self, packed: &[u8]) -> Result<(), Fault>;

    /// Returns the next reply. An error that the server sent is a value, so `Err` always means that
    /// the stream has failed.
    fn receive(&mut self) -> Result<Value, Fault>;

    fn set_timeout(&mut self, timeout: Duration) -> Result<(), Fault>;

    /// Calls `hear` with each message of a subscription, until it returns false. It also calls it
    /// with an empty message after each [`LISTENING_STEP`] of silence, so that it can stop. A ping
    /// must be answered within `timeout`.
    fn listen(
        &mut self,
        timeout: Duration,
        hear: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<(), Fault>;
}
