//! All that the protocol needs from outside.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use log::Level;
use uuid::Uuid;

use super::error::Error;
use super::time::Time;
use super::vote::request::Message;
use crate::format::fault::{Fault, NodeError};
use crate::format::target::Target;

/// What runs one client: the runtime in a real process, or the simulator. Nothing here may block.
pub(crate) trait Host: Time {
    /// Reads the wall clock, as the time since 1970. It never makes a guard valid. It only keeps a
    /// lock or a quarantine from ending early when a node's clock is stepped.
    fn wall(&self) -> Duration;

    /// Draws a random id.
    fn new_id(&self) -> Uuid;

    /// Queues a message for a node's lane. It fails if the queue is full or the lane has ended.
    fn post(&self, node: usize, message: Message) -> Result<(), Fault>;

    /// Passes an event on to the user's code, which must not run on a thread that renewals need.
    fn report(&self, event: Event<'_>);
}

/// What a user wants to run when a lock is lost.
pub(crate) type Callback = Box<dyn FnOnce(Error) + Send>;

/// What the protocol tells its host, mostly for the user's observer and log.
pub(crate) enum Event<'a> {
    /// A call has begun to wait, because of this error.
    Waiting(&'a Arc<Target>, &'a Error),
    /// A call has given up. If that is because its time was up, the duration says how long it took.
    GaveUp(&'a Arc<Target>, &'a Error, Option<Duration>),
    /// A call has won, and took this long.
    Acquired(&'a Arc<Target>, Duration),
    /// A lock has been extended, and is now valid for this long.
    Renewed(&'a Arc<Target>, Duration),
    /// A lock has been released, and was held for this long.
    Released(&'a Arc<Target>, Duration),
    /// A lock has been lost, and the error says how.
    Lost(&'a Arc<Target>, &'a Error),
    /// These callbacks are to be run with the error of a lock that has ended.
    Callbacks(Vec<Callback>, &'a Error),
    /// A node can no longer be used.
    NodeDown(NodeError),
    /// The node with this name has been connected, for the first time or after it was down.
    NodeUp(&'a Arc<str>),
    /// The timer must look at every lease now, because a node has lost its data or objects to our
    /// list.
    LookAtLeases,
    Log(Level, fmt::Arguments<'a>),
}
