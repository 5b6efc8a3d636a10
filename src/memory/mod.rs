//! Locks without a server.

pub(crate) mod server;
