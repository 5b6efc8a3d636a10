//! What a lane needs of whoever runs it.

use std::time::Duration;

use redis::Value;

use crate::format::fault::Fault;
use crate::format::greeting::Greeting;
use crate::moment::Moment;
use crate::protocol::vote::request::Message;

/// A lane's two ends: the queue that callers fill, and the connection to the node.
pub(crate) trait LaneIo {
    /// Waits for a message until `deadline`. `last_batch` is how many were waiting the last time.
    async fn wait(&mut self, deadline: Moment, last_batch: usize) -> Option<Message>;

    /// A message that is there already.
    fn take(&mut self) -> Option<Message>;

    /// Makes sure of a connection, and gives the server's greeting if it is a new one. It gives up
    /// after the connect timeout, or `grace` after the client closes.
    async fn connect(&mut self, grace: Duration) -> Result<Option<Greeting>, Fault>;

    fn send(&mut self, packed: &[u8]) -> Result<(), Fault>;

    /// The next reply, if it comes within the node timeout.
    async fn receive(&mut self) -> Result<Value, Fault>;

    fn hang_up(&mut self);
}
