//! Reaching a server: URLs, TLS, Sentinel, Cluster and the r2d2 pool. It knows nothing of votes.

pub(crate) mod address;
pub(crate) mod exam;
pub(crate) mod greeting;
pub(crate) mod link;
pub(crate) mod pool;
mod route;
pub(crate) mod stream;
#[cfg(feature = "tls")]
pub(crate) mod tls;
pub(crate) mod urls;
pub(crate) mod visit;
