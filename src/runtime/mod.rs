//! The threads that run the protocol over a transport. They decide nothing.

pub(crate) mod cancel;
mod connection;
pub(crate) mod engine;
mod host;
mod journal;
mod notifier;
pub(crate) mod observer;
pub(crate) mod park;
pub(crate) mod scoped;
mod spin;
pub(crate) mod survey;
pub(crate) mod timer;
pub(crate) mod trial;
