//! What users see: the client and its builder, the kinds of lock, and guards.

#[macro_use]
pub(crate) mod locks;

pub(crate) mod builder;
pub(crate) mod client;
pub(crate) mod election;
pub(crate) mod force;
pub(crate) mod guard;
mod handle;
pub(crate) mod once;
mod operate;
pub mod retry;
pub(crate) mod watch;
