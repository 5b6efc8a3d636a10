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
//! Start at [`Client`], then [`Mutex`] and [`LockGuard`], or [`Once`] for a batch job. No lease can
//! stop a holder that is paused past its end, so read `docs/guarantees.md` before you protect data with this.
//!
//! A server that has just started may have forgotten locks, so connecting waits out its
//! [quarantine](ClientBuilder::quarantine). [`ClientBuilder::init`] spares new servers that wait.
//!
//! # Features
//! - `calendar`: jobs that are due once a day, week, month or year in a time zone, through jiff.
//! - `cli`: the command `qlock`.
//! - `memory`: the module `memory` and `Client::in_memory`, for unit tests that need no server.
//! - `serde`: [`ClientSettings`] from a configuration file.
//! - `tls`: `rediss://` nodes, through rustls.
//! - `testing`: the module `testing`, which runs real servers for tests.

#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod api;
mod clock;
mod format;
#[cfg(feature = "memory")]
pub mod memory;
mod moment;
mod protocol;
mod random;
mod runtime;
mod sync;
#[cfg(all(feature = "testing", unix))]
pub mod testing;
mod text;
mod transport;

pub use crate::api::builder::ClientBuilder;
pub use crate::api::client::Client;
pub use crate::api::credentials::Credentials;
pub use crate::api::election::{Election, Leaders, Leadership};
pub use crate::api::force::ForceRelease;
pub use crate::api::guard::{LockGuard, Outcome};
pub use crate::api::locks::each::{Guards, MutexEach};
pub use crate::api::locks::lockable::Lockable;
pub use crate::api::locks::mutex::Mutex;
pub use crate::api::locks::reentrant::{ReentrantGuard, ReentrantMutex};
pub use crate::api::locks::rwlock::{ReadLock, RwLock};
pub use crate::api::locks::semaphore::Semaphore;
#[cfg(feature = "calendar")]
pub use crate::api::once::calendar::Period;
pub use crate::api::once::each::OnceEach;
pub use crate::api::once::one::Once;
pub use crate::api::once::progress::Progress;
pub use crate::api::once::run::Run;
pub use crate::api::once::summary::{Summary, Unfinished};
pub use crate::api::publish::{PublishError, publish};
pub use crate::api::retry::{self, RetryPolicy};
pub use crate::api::settings::fields::ClientSettings;
pub use crate::api::watch::Watch;
pub use crate::format::fault::{NodeError, NodeErrorKind};
pub use crate::format::holder::Holder;
pub use crate::format::reason::Reason;
pub use crate::format::target::Mode;
pub use crate::protocol::election::Leader;
pub use crate::protocol::error::{Error, ErrorKind, Loss};
pub use crate::protocol::node::memory::RestartPolicy;
pub use crate::protocol::once::history::{History, PastRun, RunState};
pub use crate::protocol::repair::report::{NodeRepair, Repair};
pub use crate::protocol::status::{Listing, NodeStatus, Status, Waiter};
pub use crate::runtime::cancel::CancelToken;
pub use crate::runtime::observer::Observer;
pub use crate::transport::inspect::record_usage::RecordUsage;
pub use crate::transport::inspect::report::NodeReport;
pub use crate::transport::topology::cluster::ClusterReport;

/// The manual's examples are compiled with the doctests.
#[cfg(doctest)]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/library.md"), include_str!("../docs/jobs.md"))]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../docs/connecting.md")]
struct Connecting;

#[cfg(doctest)]
#[doc = include_str!("../docs/fencing.md")]
struct Fencing;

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
