//! Locks without a server.

#[cfg(all(test, unix))]
mod conformance;
pub(crate) mod server;
