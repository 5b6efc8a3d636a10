//! What a lane needs of whoever runs it.

use std::time::Duration;

use redis::Value;

use crate::format::fault::Fault;
use crate::format::greeting::Greeting;
use crate::moment::Moment;
use crate::protocol::vote::request::Message;

/// A lane's two ends: the queue that callers fill, and the connection to the node.
pub(crate) trait LaneIo {
    /// Waits for a message until `deadline`. `last_batch` is how many requests were waiting the
    /// last time, from which the runtime judges whether it pays to let more gather.
    async fn wait(&mut self, deadline: Moment, last_batch: usize) -> Option<Message>;

    /// Returns the next message if there is one, and does not wait.
    fn take(&mut self) -> Option<Message>;

    /// Connects unless there is a connection already, and returns the server's greeting if the
    /// connection is new. It gives up after the connect timeout, or `grace` after the client
    /// closes.
    async fn connect(&mut self, grace: Duration) -> Result<Option<Greeting>, Fault>;

    fn send(&mut self, packed: &[u8]) -> Result<(), Fault>;

    /// Waits for the next reply, and fails if none comes within the node timeout.
    async fn receive(&mut self) -> Result<Value, Fault>;

    fn hang_up(&mut self);
}
