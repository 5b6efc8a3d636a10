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

/// What runs one client. Nothing here may block.
pub(crate) trait Host: Time {
    /// The wall clock, as the time since 1970. It never makes a guard valid. It only
    /// keeps a lock or a quarantine from ending early when a node's clock is stepped.
    fn wall(&self) -> Duration;

    /// A random id.
    fn new_id(&self) -> Uuid;

    /// Queues a message for a node's lane.
    fn post(&self, node: usize, message: Message) -> Result<(), Fault>;

    /// Passes an event on to the user's code, which must not run on a thread that renewals need.
    fn report(&self, event: Event<'_>);
}

/// What a user wants to run when a lock is lost.
pub(crate) type Callback = Box<dyn FnOnce(Error) + Send>;

pub(crate) enum Event<'a> {
    /// A call has joined the line, because of this error.
    Waiting(&'a Arc<Target>, &'a Error),
    /// A call has given up, with how long it took if its time was up.
    GaveUp(&'a Arc<Target>, &'a Error, Option<Duration>),
    /// With how long the call took.
    Acquired(&'a Arc<Target>, Duration),
    /// With how long it is now valid.
    Renewed(&'a Arc<Target>, Duration),
    /// With how long it was held.
    Released(&'a Arc<Target>, Duration),
    Lost(&'a Arc<Target>, &'a Error),
    Callbacks(Vec<Callback>, &'a Error),
    NodeDown(NodeError),
    NodeUp(&'a Arc<str>),
    /// Every lease must be looked at now, because a node has lost its data or disputes a lock.
    LookAtLeases,
    Log(Level, fmt::Arguments<'a>),
}
