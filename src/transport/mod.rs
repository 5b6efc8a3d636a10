//! Reaching a server: URLs, TLS, Sentinel, Cluster and the r2d2 pool. It knows nothing of votes.

pub(crate) mod address;
mod allowance;
mod attempt;
mod borrowed;
pub(crate) mod cluster;
pub(crate) mod exam;
mod foreign;
pub(crate) mod greeting;
pub(crate) mod link;
pub(crate) mod login;
mod lookup;
pub(crate) mod map;
mod opening;
pub(crate) mod pool;
pub(crate) mod progress;
mod race;
mod redaction;
mod route;
mod sentinel;
pub(crate) mod session;
mod socket;
pub(crate) mod stream;
#[cfg(feature = "tls")]
pub(crate) mod tls;
pub(crate) mod urls;
pub(crate) mod usage;
pub(crate) mod visit;
