//! The exclusive lock.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::cancel::CancelToken;
use crate::client::Client;
use crate::error::Error;
use crate::guard::{LockGuard, Outcome};
use crate::holder::LONGEST_LABEL;
use crate::keys::{LockKey, check_length};
use crate::lease::{Lease, Terms};
use crate::quorum::{Bid, check_span};
use crate::retry::RetryPolicy;
use crate::wait::Wait;

/// A named lock that one guard holds at a time, across threads, processes and machines.
///
/// This is only the name and the settings, so it is cheap to make and to clone. A bad name or
/// setting is reported by the lock calls. It is not reentrant: a second call from the holder's own
/// thread waits like any other.
///
/// `let _ = mutex.lock()?` and `mutex.try_lock().is_ok()` drop the guard at once and protect
/// nothing. [`with_lock`](Mutex::with_lock) cannot be misused in that way.
#[derive(Clone)]
#[must_use = "a Mutex holds nothing until one of its lock methods is called"]
pub struct Mutex {
    client: Client,
    key: Result<Arc<LockKey>, Error>,
    terms: Terms,
    label: String,
    retry: Option<Arc<dyn RetryPolicy>>,
    cancel: Option<CancelToken>,
}

impl Mutex {
    pub(crate) fn new(client: Client, name: &[u8]) -> Mutex {
        Mutex {
            key: client.engine().quorum.keys().lock(name).map(Arc::new),
            client,
            terms: Terms {
                lease: Duration::from_secs(30),
                auto_renew: true,
                min_hold: None,
                max_hold: None,
            },
            label: String::new(),
            retry: None,
            cancel: None,
        }
    }

    /// How long the servers keep the lock without a renewal, and so how long a dead holder blocks
    /// others. From 3 ms to 30 days. A long job should renew a short lease. Default: 30 s.
    pub fn lease(mut self, lease: Duration) -> Mutex {
        self.terms.lease = lease;
        self
    }

    /// Whether a guard renews its lease each time a third of it has passed. Default: `true`.
    pub fn auto_renew(mut self, auto_renew: bool) -> Mutex {
        self.terms.auto_renew = auto_renew;
        self
    }

    /// Keeps others out for this long after the acquire, even if the guard is released sooner, so
    /// that a quick job runs once on hosts whose clocks differ. Up to 30 days. Default: none.
    pub fn min_hold(mut self, min_hold: Duration) -> Mutex {
        self.terms.min_hold = Some(min_hold);
        self
    }

    /// Ends the guard this long after the acquire, so that a hung job cannot renew for ever. The
    /// guard counts as lost, and the lock is released. Default: none.
    pub fn max_hold(mut self, max_hold: Duration) -> Mutex {
        self.terms.max_hold = Some(max_hold);
        self
    }

    /// Up to 256 bytes that others see in [`Holder::label`](crate::Holder::label). Default: none.
    pub fn label(mut self, label: impl Into<String>) -> Mutex {
        self.label = label.into();
        self
    }

    /// How blocking calls pace their attempts. Default: the client's policy.
    pub fn retry(mut self, policy: impl RetryPolicy) -> Mutex {
        self.retry = Some(Arc::new(policy));
        self
    }

    /// Makes lock calls end when `token` is cancelled. Default: only a shutdown cancels them.
    pub fn cancel_on(mut self, token: &CancelToken) -> Mutex {
        self.cancel = Some(token.clone());
        self
    }

    /// Waits for the lock, for as long as the retry policy allows: by default, for ever.
    ///
    /// # Errors
    /// - [`Busy`](crate::ErrorKind::Busy) if the policy gave up.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) after the client's outage timeout without
    ///   a majority, or at once if waiting cannot help, as with a wrong password.
    /// - [`Cancelled`](crate::ErrorKind::Cancelled) by the token or a shutdown.
    /// - [`Config`](crate::ErrorKind::Config) for a bad name or setting.
    pub fn lock(&self) -> Result<LockGuard, Error> {
        self.try_lock_for(Duration::MAX)
    }

    /// Takes the lock if it is free now.
    ///
    /// # Errors
    /// As for [`lock`](Mutex::lock), after one attempt.
    pub fn try_lock(&self) -> Result<LockGuard, Error> {
        self.try_lock_for(Duration::ZERO)
    }

    /// Waits for the lock for at most `timeout`. Zero is [`try_lock`](Mutex::try_lock).
    ///
    /// Slow nodes get 250 ms to answer the first attempt, even if `timeout` is shorter.
    ///
    /// # Errors
    /// As for [`lock`](Mutex::lock). When the time is up, the last attempt's error.
    pub fn try_lock_for(&self, timeout: Duration) -> Result<LockGuard, Error> {
        let engine = self.client.engine();
        let key = self.key.as_ref().map_err(Error::clone)?;
        let terms = self.checked_terms()?;
        let wait = Wait {
            engine,
            bid: Bid { key, lease: terms.lease, label: &self.label },
            retry: &**self.retry.as_ref().unwrap_or(&engine.retry),
            cancel: self.cancel.as_ref(),
        };
        let lease = Lease::begin(engine, wait.run(timeout)?, terms);
        Ok(LockGuard::new(self.client.clone(), lease))
    }

    /// Waits for the lock until `deadline`. One that has passed gives one attempt.
    ///
    /// # Errors
    /// As for [`try_lock_for`](Mutex::try_lock_for).
    pub fn try_lock_until(&self, deadline: Instant) -> Result<LockGuard, Error> {
        self.try_lock_for(deadline.saturating_duration_since(Instant::now()))
    }

    /// Waits for the lock, runs `work` and releases the lock, also if `work` panics.
    ///
    /// # Errors
    /// As for [`lock`](Mutex::lock), and then `work` has not run. Once it has run, its value is
    /// always returned, and [`Outcome::held`] says whether the lock lasted.
    pub fn with_lock<T>(&self, work: impl FnOnce(&LockGuard) -> T) -> Result<Outcome<T>, Error> {
        Ok(self.lock()?.run(work))
    }

    fn checked_terms(&self) -> Result<Terms, Error> {
        let drift = self.client.engine().quorum.drift;
        let lease = drift.check(self.terms.lease)?;
        check_span("min_hold", self.terms.min_hold.unwrap_or_default())?;
        if self.terms.max_hold.is_some_and(|span| span < Duration::from_millis(1)) {
            return Err(Error::config("max_hold is under 1 ms, so no guard could ever be valid"));
        }
        check_length("the label", self.label.as_bytes(), LONGEST_LABEL)?;
        Ok(Terms { lease, ..self.terms })
    }
}

impl fmt::Debug for Mutex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.key.as_ref().map(|key| key.name());
        f.debug_struct("Mutex")
            .field("name", &name)
            .field("terms", &self.terms)
            .finish_non_exhaustive()
    }
}
