//! What users see: the client and its builder, the kinds of lock, and guards.

pub(crate) mod builder;
pub(crate) mod client;
pub(crate) mod force;
pub(crate) mod guard;
mod handle;
pub(crate) mod locks;
pub mod retry;
pub(crate) mod watch;
