//! Using the library's client: connecting to the nodes, and waiting for a lock as the options say.

pub mod connect;
mod holder_notes;
pub mod nesting;
pub mod quarantine;
pub mod request;
mod standby;
mod verbose;
