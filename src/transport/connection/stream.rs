//! Commands to a server, and its replies.

use std::time::Duration;

use redis::Value;

use crate::format::fault::Fault;

/// A read cannot be interrupted, so this is how long closing may have to wait for one.
pub(crate) const LISTENING_STEP: Duration = Duration::from_millis(50);
/// A subscription that has silently died would have its waiters dropped from the queue again and again.
pub(crate) const PING_EVERY: Duration = Duration::from_secs(5);

pub(crate) trait Stream: Send {
    fn send(&mut self, packed: &[u8]) -> Result<(), Fault>;

    /// The next reply. A server's error is a value.
    fn receive(&mut self) -> Result<Value, Fault>;

    fn set_timeout(&mut self, timeout: Duration) -> Result<(), Fault>;

    /// After `SUBSCRIBE`: calls `hear` with each message, and with an empty one after each
    /// [`LISTENING_STEP`] of silence, until it returns false.
    fn listen(
        &mut self,
        timeout: Duration,
        hear: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<(), Fault>;
}
