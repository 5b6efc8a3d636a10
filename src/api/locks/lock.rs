//! The parts that every kind of lock is made of, and the step from a blocking call to the protocol.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::waiting::{OnWait, while_reporting};
use crate::api::guard::LockGuard;
use crate::api::handle::ClientHandle;
use crate::api::retry::RetryPolicy;
use crate::format::holder::LONGEST_LABEL;
use crate::format::invalid::{Invalid, check_length};
use crate::format::remarks::LONGEST_PROGRAM;
use crate::format::target::{Mode, Target};
use crate::protocol::call::caller::Caller;
use crate::protocol::error::Error;
use crate::protocol::lease::terms::Terms;
use crate::runtime::blocking::block_on_unless;
use crate::runtime::cancel::CancelToken;

/// A client, and the settings with which it takes and holds a lock. The setters cannot fail, so a
/// bad setting is reported when a lock is taken.
#[derive(Clone)]
pub(crate) struct LockSettings {
    pub(crate) handle: Arc<ClientHandle>,
    pub(crate) terms: Terms,
    pub(crate) label: String,
    pub(crate) program: Option<String>,
    pub(crate) retry: Option<Arc<dyn RetryPolicy>>,
    pub(crate) cancel: Option<CancelToken>,
    pub(crate) on_wait: Option<OnWait>,
}

/// The names to lock, and the settings to lock them with. A bad name is kept as an error, which is
/// reported when the lock is taken.
#[derive(Clone)]
pub(crate) struct Lock {
    pub(crate) settings: LockSettings,
    target: Result<Arc<Target>, Error>,
}

impl LockSettings {
    pub(crate) fn new(handle: &Arc<ClientHandle>) -> LockSettings {
        let handle = Arc::clone(handle);
        LockSettings {
            handle,
            terms: Terms::DEFAULT,
            label: String::new(),
            program: None,
            retry: None,
            cancel: None,
            on_wait: None,
        }
    }

    /// Checks the settings, and polls `call` to its end on this thread. The thread sleeps while the
    /// call waits, and a cancellation wakes it.
    pub(crate) fn call<T>(
        &self,
        call: impl AsyncFnOnce(&Caller<'_, LockGuard>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let retry = self.retry.as_ref().unwrap_or(&self.handle.retry);
        let (shutdown, cancel) = (&self.handle.shutdown, self.cancel.as_ref());
        let caller = Caller {
            quorum: self.handle.quorum(),
            terms: self.checked_terms()?,
            label: &self.label,
            program: self.program.as_deref(),
            policy: &|failures, waited| retry.pause(failures, waited),
            cancellation: &|| {
                if shutdown.is_cancelled() {
                    Some(Error::cancelled("the client was shut down"))
                } else if cancel.is_some_and(CancelToken::is_cancelled) {
                    Some(Error::cancelled("the wait was cancelled"))
                } else {
                    None
                }
            },
            keep: &|lease| LockGuard::new(&self.handle, lease),
        };
        block_on_unless([Some(shutdown), cancel], call(&caller))
    }

    fn checked_terms(&self) -> Result<Terms, Error> {
        let terms = self.terms.checked(self.handle.quorum().settings.drift)?;
        if self.terms.max_hold.is_some_and(|span| span < Duration::from_millis(1)) {
            return Err(Error::config("max_hold is under 1 ms, so no guard could ever be valid"));
        }
        check_length("the label", self.label.as_bytes(), LONGEST_LABEL)?;
        let program = self.program.as_deref().unwrap_or_default();
        check_length("the program's name", program.as_bytes(), LONGEST_PROGRAM)?;
        Ok(terms)
    }
}

impl Lock {
    pub(crate) fn new(
        handle: &Arc<ClientHandle>,
        names: impl IntoIterator<Item = impl AsRef<[u8]>>,
        mode: Result<Mode, Invalid>,
    ) -> Lock {
        let target = mode.and_then(|mode| Target::new(&handle.quorum().settings.keys, names, mode));
        Lock {
            settings: LockSettings::new(handle),
            target: target.map(Arc::new).map_err(Error::from),
        }
    }

    /// Returns the read lock of the same name.
    pub(super) fn read_side(&self) -> Lock {
        let read =
            |target: &Arc<Target>| Arc::new(Target::one(target.names[0].clone(), Mode::Read));
        Lock { settings: self.settings.clone(), target: self.target().map(read) }
    }

    pub(crate) fn target(&self) -> Result<&Arc<Target>, Error> {
        self.target.as_ref().map_err(Error::clone)
    }

    /// Takes the lock within `timeout`. Mutexes, read-write locks and semaphores all come here.
    pub(crate) fn take(&self, timeout: Duration) -> Result<LockGuard, Error> {
        let target = self.target()?;
        self.call(async |caller| caller.take(target, timeout).await)
    }

    /// Runs a call that may wait for this lock, and meanwhile tells any `on_wait` callback who
    /// holds it.
    pub(crate) fn call<T>(
        &self,
        call: impl AsyncFnOnce(&Caller<'_, LockGuard>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Some(on_wait) = &self.settings.on_wait else { return self.settings.call(call) };
        let target = self.target()?;
        self.settings.call(async |caller| {
            while_reporting(caller.quorum, target, on_wait, call(caller)).await
        })
    }
}

impl fmt::Debug for LockSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.terms.fmt(f)
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Ok(target) => write!(f, "{target}, {:?}, {:?}", target.mode, self.settings),
            Err(error) => error.fmt(f),
        }
    }
}
