//! Commands to a server, and its replies.

use std::mem::ManuallyDrop;
use std::time::Duration;

use redis::{Connection, Value};

use crate::clock;
use crate::format::fault::Fault;

/// A read cannot be interrupted, so this is how long closing may have to wait for one.
pub(crate) const LISTENING_STEP: Duration = Duration::from_millis(50);
/// A subscription that has silently died would have its waiters dropped from the queue again and again.
const PING_EVERY: Duration = Duration::from_secs(5);

pub(crate) trait Stream: Send {
    fn send(&mut self, packed: &[u8]) -> Result<(), Fault>;

    /// The next reply. A server's error is a value.
    fn receive(&mut self) -> Result<Value, Fault>;

    fn set_timeout(&mut self, timeout: Duration) -> Result<(), Fault>;

    /// After `SUBSCRIBE`: calls `hear` with each message that is a number, and with none after each
    /// [`LISTENING_STEP`] of silence, until it returns false.
    fn listen(
        &mut self,
        timeout: Duration,
        hear: &mut dyn FnMut(Option<u64>) -> bool,
    ) -> Result<(), Fault>;
}

impl Stream for Connection {
    fn send(&mut self, packed: &[u8]) -> Result<(), Fault> {
        Ok(self.send_packed_command(packed)?)
    }

    fn receive(&mut self) -> Result<Value, Fault> {
        Ok(self.recv_response()?)
    }

    fn set_timeout(&mut self, timeout: Duration) -> Result<(), Fault> {
        self.set_read_timeout(Some(timeout))?;
        Ok(self.set_write_timeout(Some(timeout))?)
    }

    fn listen(
        &mut self,
        timeout: Duration,
        hear: &mut dyn FnMut(Option<u64>) -> bool,
    ) -> Result<(), Fault> {
        // Dropping a `PubSub` would wait for the server. The connection is closed instead.
        let mut messages = ManuallyDrop::new(self.as_pubsub());
        messages.set_read_timeout(Some(LISTENING_STEP))?;
        let (mut heard, mut number) = (clock::now(), None);
        while hear(number.take()) {
            match messages.get_message() {
                Ok(message) => (heard, number) = (clock::now(), message.get_payload().ok()),
                Err(error) if !error.is_timeout() => return Err(error.into()),
                Err(_) if clock::has_passed(heard + PING_EVERY) => {
                    messages.set_read_timeout(Some(timeout))?;
                    match messages.ping::<Value>() {
                        // A refusal shows that the server is there, too.
                        Err(error) if error.code().is_none() => return Err(error.into()),
                        _ => messages.set_read_timeout(Some(LISTENING_STEP))?,
                    }
                    heard = clock::now();
                }
                Err(_) => {}
            }
        }
        Ok(())
    }
}
