//! The kinds of lock. Each is a thin type over [`Lock`], with the same settings and verbs.

#[macro_use]
mod methods;
mod mutex;
mod reentrant;
mod rwlock;
mod semaphore;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::mutex::Mutex;
pub use self::reentrant::{ReentrantGuard, ReentrantMutex};
pub use self::rwlock::RwLock;
pub use self::semaphore::Semaphore;
use crate::cancel::CancelToken;
use crate::client::Client;
use crate::clock::Moment;
use crate::error::Error;
use crate::guard::LockGuard;
use crate::holder::LONGEST_LABEL;
use crate::keys::check_length;
use crate::lease::{Lease, Terms};
use crate::quorum::{Bid, check_span};
use crate::retry::RetryPolicy;
use crate::target::{Mode, Target};
use crate::wait::Wait;

/// What to lock, and how. A bad name or setting is reported when it is taken.
#[derive(Clone)]
pub(crate) struct Lock {
    client: Client,
    target: Result<Arc<Target>, Error>,
    terms: Terms,
    label: String,
    retry: Option<Arc<dyn RetryPolicy>>,
    cancel: Option<CancelToken>,
}

impl Lock {
    pub(crate) fn new(
        client: &Client,
        names: impl IntoIterator<Item = impl AsRef<[u8]>>,
        mode: Result<Mode, Error>,
    ) -> Lock {
        Lock {
            client: client.clone(),
            target: mode
                .and_then(|mode| Target::new(client.engine().quorum.keys(), names, mode))
                .map(Arc::new),
            terms: Terms {
                lease: Duration::from_secs(30),
                auto_renew: true,
                min_hold: None,
                max_hold: None,
                release_when_lost: true,
            },
            label: String::new(),
            retry: None,
            cancel: None,
        }
    }

    fn target(&self) -> Result<&Arc<Target>, Error> {
        self.target.as_ref().map_err(Error::clone)
    }

    fn take(&self, timeout: Duration) -> Result<LockGuard, Error> {
        self.take_as(self.target()?, timeout)
    }

    fn take_as(&self, target: &Arc<Target>, timeout: Duration) -> Result<LockGuard, Error> {
        let (engine, terms) = (self.client.engine(), self.checked_terms()?);
        let wait = Wait {
            engine,
            bid: Bid { target, lease: terms.lease, label: &self.label },
            retry: &**self.retry.as_ref().unwrap_or(&engine.retry),
            cancel: self.cancel.as_ref(),
        };
        let asked = Moment::now();
        let lease = Lease::begin(engine, wait.run(timeout)?, terms, asked);
        Ok(LockGuard::new(self.client.clone(), lease))
    }

    fn checked_terms(&self) -> Result<Terms, Error> {
        let lease = self.client.engine().quorum.drift.check(self.terms.lease)?;
        check_span("min_hold", self.terms.min_hold.unwrap_or_default())?;
        if self.terms.max_hold.is_some_and(|span| span < Duration::from_millis(1)) {
            return Err(Error::config("max_hold is under 1 ms, so no guard could ever be valid"));
        }
        check_length("the label", self.label.as_bytes(), LONGEST_LABEL)?;
        Ok(Terms { lease, ..self.terms })
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Ok(target) => write!(f, "{target}, {:?}, {:?}", target.mode, self.terms),
            Err(error) => error.fmt(f),
        }
    }
}
