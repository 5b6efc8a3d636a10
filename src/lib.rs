//! A blocking distributed lock over independent Redis servers (Redlock).
//!
//! A lock is held while a majority of the servers agrees, so it outlives the failure of any
//! minority. Guards renew themselves, release on drop, and carry a fencing token.
//!
//! ```
//! use quorumlock::Client;
//!
//! # let servers = quorumlock::testing::Servers::start(3)?;
//! # let urls = servers.urls();
//! let client = Client::connect(urls)?;
//!
//! let guard = client.mutex("nightly-report").lock()?;
//! println!("working under token {}", guard.fencing_token());
//! assert!(client.mutex("nightly-report").try_lock().unwrap_err().is_busy());
//! guard.check()?;
//! guard.release()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Client`], then [`Mutex`] and [`LockGuard`]. No lease can stop a holder that is paused
//! past its end, so read `docs/guarantees.md` before you protect data with this.
//!
//! # Features
//! - `cli`: the command `qlock`.
//! - `tls`: `rediss://` nodes, through rustls.
//! - `testing`: the module `testing`, which runs real servers for tests.

#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod builder;
mod cancel;
mod client;
mod clock;
mod engine;
mod error;
mod guard;
mod holder;
mod keys;
mod lease;
mod locks;
mod node;
mod observer;
mod quorum;
pub mod retry;
mod spin;
mod status;
mod sync;
mod target;
#[cfg(all(feature = "testing", unix))]
pub mod testing;
mod text;
mod wait;
mod watch;

pub use crate::builder::ClientBuilder;
pub use crate::cancel::CancelToken;
pub use crate::client::Client;
pub use crate::error::{Error, ErrorKind};
pub use crate::guard::{LockGuard, Outcome};
pub use crate::holder::Holder;
pub use crate::locks::{Mutex, ReentrantGuard, ReentrantMutex, RwLock, Semaphore};
pub use crate::node::{NodeError, NodeErrorKind, NodeReport, RestartPolicy};
pub use crate::observer::Observer;
pub use crate::retry::RetryPolicy;
pub use crate::status::{ForceRelease, NodeStatus, Status, Waiter};
pub use crate::target::Mode;
pub use crate::watch::Watch;

/// The manual's examples are compiled with the doctests.
#[cfg(doctest)]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/library.md"))]
struct Manual;

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 1000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
