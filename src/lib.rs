//! A lock that threads, processes and machines share through Redis.
//!
//! ```
//! # let servers = quorumlock::testing::Servers::start(3)?;
//! # let urls = servers.urls();
//! // `urls` names your servers, as in ["redis://a", "redis://b", "redis://c"].
//! let client = quorumlock::Client::connect(urls)?;
//! let guard = client.mutex("nightly-report").lock()?;
//! // Do the work here. Everyone else who wants "nightly-report" waits.
//! guard.release()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A first lock needs four types:
//!
//! | type | what it is |
//! |---|---|
//! | [`Client`] | The connection to your servers. Make one for the process, and clone it. |
//! | [`Mutex`] | A lock's name and settings, with the methods that take it. |
//! | [`LockGuard`] | A lock that you hold. It keeps the lock until it is dropped. |
//! | [`Error`] | Why a call failed. [`Error::is_busy`] says that someone else has the lock. |
//!
//! Every call blocks its thread, and no async runtime is needed.
//!
//! # How it works
//!
//! The client talks to one or more independent Redis servers, each of which is called a **node**.
//! To take a lock, it asks every node to store a key under the lock's name. Each node's answer is
//! its **vote**: a grant if it stored the key, or a refusal if someone else's key is there. The
//! lock is yours once a **majority**, which is more than half of the nodes, has granted it. Two
//! callers cannot both have a majority, and with three nodes the lock still works while one is
//! down. This method is known as Redlock.
//!
//! The nodes keep the key only for a limited time, the **lease**, so that a holder that crashes
//! does not block others for ever. The lease is 30 s by default, and the guard renews it in the
//! background. Callers that find the lock held wait in a **queue**, and get it in the order in
//! which they came.
//!
//! Two things may surprise you:
//!
//! - **A lock can be lost while its guard lives.** If your process is paused or cut off until the
//!   lease ends, another caller can take the lock. Call [`LockGuard::check`] between the steps of
//!   your work. To protect data, also pass on the guard's
//!   [**fencing token**](LockGuard::fencing_token). This number rises with each new holder, so a
//!   database can refuse a write that comes from an earlier one. Read `docs/guarantees.md` before
//!   you rely on the lock for that.
//! - **Connecting to servers that have just started takes up to 30 s.** Such a server may have
//!   forgotten a lock that is still held, so for a while clients do not count its vote on new
//!   locks. This is its [**quarantine**](ClientBuilder::quarantine). If the servers are new and
//!   have never held a lock, [`ClientBuilder::init`] skips the wait.
//!
//! # Where to go next
//!
//! | I want to | see |
//! |---|---|
//! | set a password, TLS, a key prefix or timeouts | [`ClientBuilder`], [`Credentials`] |
//! | take the settings from the environment or a file | [`Client::from_env`], [`ClientSettings`] |
//! | give up if the lock is held, or after some time | [`Mutex::try_lock`], [`Mutex::try_lock_for`] |
//! | cancel a wait, or pace its attempts | [`CancelToken`], [`retry`] |
//! | run a closure under the lock | [`Mutex::with_lock`], [`LockGuard::run`] |
//! | learn at once that a lock is lost | [`LockGuard::on_lost`], [`Watch`] |
//! | replace a file safely, even after a pause | [`LockGuard::publish`] |
//! | let in many readers, or a set number of holders | [`RwLock`], [`Semaphore`] |
//! | take a lock again on the thread that holds it | [`ReentrantMutex`] |
//! | lock all of several names, or whichever are free | [`Client::mutex_all`], [`Client::mutex_each`] |
//! | write code that accepts any kind of lock | [`Lockable`] |
//! | run a job once, or once in each period | [`Once`], [`Client::history`] |
//! | share a list of jobs among workers | [`OnceEach`] |
//! | choose one leader among many processes | [`Election`] |
//! | hand a lock to another process | [`LockGuard::into_string`], [`Client::resume`] |
//! | see who holds a lock, or take it from them | [`Client::status`], [`Client::force_release`] |
//! | check the servers, or collect metrics | [`Client::diagnose`], [`NodeError`], [`Observer`] |
//! | test code that locks | the features `memory` and `testing` |
//!
//! # Cargo features
//!
//! | feature | what it adds |
//! |---|---|
//! | `calendar` | Jobs that are due once a day, week, month or year in a time zone, through jiff. |
//! | `cli` | The command `qlock`. |
//! | `memory` | The module `memory` and `Client::in_memory`, for unit tests that need no server. |
//! | `serde` | Reading [`ClientSettings`] from a configuration file. |
//! | `tls` | Nodes with `rediss://` URLs, through rustls. |
//! | `testing` | The module `testing`, which runs real servers for tests. |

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
pub use crate::protocol::once::history::{History, PastRun, RunState};
pub use crate::protocol::repair::report::{NodeRepair, Repair};
pub use crate::protocol::settings::RestartPolicy;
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

/// Makes property tests run the same cases every time, so that a failure can be repeated.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 1000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
