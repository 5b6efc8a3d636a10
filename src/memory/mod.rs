//! Locks without a server, for unit tests.
//!
//! A [`Store`] is one server in memory, which runs the same script as a real one. Its clients are
//! ordinary [`Client`](crate::Client)s, so the code under test needs no trait or generic.
//!
//! ```
//! use quorumlock::memory::Store;
//!
//! let store = Store::new();
//! let (one, other) = (store.client(), store.client());
//! let guard = one.mutex("job").lock()?;
//! assert!(other.mutex("job").try_lock().unwrap_err().is_busy());
//!
//! store.lose("job");
//! assert!(guard.check().unwrap_err().is_lost());
//! other.mutex("job").try_lock()?.release()?;
//! # Ok::<(), quorumlock::Error>(())
//! ```

#[cfg(all(test, unix))]
mod conformance;
mod connection;
#[allow(dead_code, reason = "the simulator and the tests use more of it than the store does")]
mod server;
mod store;

pub use self::store::Store;
