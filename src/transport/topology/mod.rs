//! Finds the one server that speaks for a node, which may stand behind a host name, Sentinels or a
//! cluster. Start at `primary.rs`.

pub(crate) mod cluster;
mod dns;
mod fallback;
mod primary;
mod sentinel;
mod server;
