//! Reaches Redis servers and reports what they say. Counting votes is left to `protocol/`.
//!
//! A connection comes about in this order:
//!
//! 1. `url/` turns what the user wrote into an `Address` for each node.
//! 2. `pool.rs` starts an attempt to connect, whenever somebody needs a connection to that node.
//! 3. `topology/` finds the server that is the node's primary at present.
//! 4. `connection/` opens a socket to it, through `tls/` if the URL says so, and signs in.
//!
//! `inspect/` has the questions that calls such as `list` and `examine` ask over a connection.

pub(crate) mod connection;
pub(crate) mod inspect;
pub(crate) mod pool;
#[cfg(feature = "tls")]
pub(crate) mod tls;
pub(crate) mod topology;
pub(crate) mod url;
