//! What every kind of lock is made of.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::api::guard::LockGuard;
use crate::api::handle::Handle;
use crate::api::retry::RetryPolicy;
use crate::clock;
use crate::format::holder::LONGEST_LABEL;
use crate::format::invalid::{Invalid, check_length};
use crate::format::target::{Mode, Target};
use crate::protocol::call::acquire::Bid;
use crate::protocol::call::lock::lock;
use crate::protocol::error::Error;
use crate::protocol::lease::held::Lease;
use crate::protocol::lease::terms::Terms;
use crate::runtime::cancel::CancelToken;
use crate::runtime::park::block_on_unless;

/// What to lock, and how. A bad name or setting is reported when it is taken.
#[derive(Clone)]
pub(crate) struct Lock {
    pub(super) handle: Arc<Handle>,
    target: Result<Arc<Target>, Error>,
    pub(super) terms: Terms,
    pub(super) label: String,
    pub(super) retry: Option<Arc<dyn RetryPolicy>>,
    pub(super) cancel: Option<CancelToken>,
}

impl Lock {
    pub(crate) fn new(
        handle: &Arc<Handle>,
        names: impl IntoIterator<Item = impl AsRef<[u8]>>,
        mode: Result<Mode, Invalid>,
    ) -> Lock {
        Lock {
            handle: Arc::clone(handle),
            target: mode
                .and_then(|mode| Target::new(&handle.quorum().settings.keys, names, mode))
                .map(Arc::new)
                .map_err(Error::from),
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

    pub(super) fn target(&self) -> Result<&Arc<Target>, Error> {
        self.target.as_ref().map_err(Error::clone)
    }

    pub(super) fn take(&self, timeout: Duration) -> Result<LockGuard, Error> {
        self.take_as(self.target()?, timeout)
    }

    pub(super) fn take_as(
        &self,
        target: &Arc<Target>,
        timeout: Duration,
    ) -> Result<LockGuard, Error> {
        let (quorum, terms, asked) = (self.handle.quorum(), self.checked_terms()?, clock::now());
        let bid = Bid { target, lease: terms.lease, label: &self.label };
        let retry = self.retry.as_ref().unwrap_or(&self.handle.retry);
        let policy = |failures, waited| retry.pause(failures, waited);
        let (shutdown, cancel) = (&self.handle.shutdown, self.cancel.as_ref());
        let cancellation = || match shutdown.is_cancelled() {
            true => Some(Error::cancelled("the client was shut down")),
            false => cancel?.is_cancelled().then(|| Error::cancelled("the wait was cancelled")),
        };
        let call = lock(quorum, &bid, timeout, &policy, &cancellation);
        let grant = block_on_unless([Some(shutdown), cancel], call)?;
        Ok(LockGuard::new(&self.handle, Lease::begin(quorum, grant, terms, asked)))
    }

    fn checked_terms(&self) -> Result<Terms, Error> {
        let terms = self.terms.checked(self.handle.quorum().settings.drift)?;
        if self.terms.max_hold.is_some_and(|span| span < Duration::from_millis(1)) {
            return Err(Error::config("max_hold is under 1 ms, so no guard could ever be valid"));
        }
        check_length("the label", self.label.as_bytes(), LONGEST_LABEL)?;
        Ok(terms)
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
