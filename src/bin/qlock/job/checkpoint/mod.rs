//! A job stores a checkpoint by asking the `qlock` that runs it.
//!
//! Only that process has the lock and the connections, so the job needs no nodes and no password.

pub mod server;
pub mod socket;
