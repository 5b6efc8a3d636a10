//! Runs the protocol in a real process, on threads and over the transport. It decides nothing.
//!
//! Start at `engine.rs`, which lists a client's threads.

pub(crate) mod blocking;
pub(crate) mod cancel;
pub(crate) mod engine;
mod host;
mod lane;
mod listener;
mod logging;
pub(crate) mod observer;
pub(crate) mod scoped;
pub(crate) mod survey;
pub(crate) mod timer;
pub(crate) mod trial;
mod user_code;
mod yielding;
