//! Where the API enters the protocol: a caller takes a lock, and gets a guard for it.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::acquire::{LockCall, Win};
use super::lock::lock;
use super::retry::Policy;
use crate::format::target::Target;
use crate::protocol::cutoff::Cancellation;
use crate::protocol::error::Error;
use crate::protocol::host::Event;
use crate::protocol::lease::held::Lease;
use crate::protocol::lease::terms::Terms;
use crate::protocol::quarantine;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::join;

/// The host's wrapper around a lease. The host renews the lease for as long as the guard lives.
pub(crate) trait Guard {
    fn lease(&self) -> &Lease;
}

/// The settings with which a user takes one lock or many.
pub(crate) struct Caller<'a, G> {
    pub(crate) quorum: &'a Quorum,
    pub(crate) terms: Terms,
    pub(crate) label: &'a str,
    /// The name of the program, if the holder is to store it in a note beside its key.
    pub(crate) program: Option<&'a str>,
    pub(crate) policy: Policy<'a>,
    pub(crate) cancellation: Cancellation<'a>,
    /// Gives a new lease to the host's timer, and returns its guard.
    pub(crate) keep: &'a dyn Fn(Lease) -> G,
}

impl<G: Guard> Caller<'_, G> {
    /// Takes the lock on `target`, and waits up to `timeout` if it is busy.
    pub(crate) async fn take(&self, target: &Arc<Target>, timeout: Duration) -> Result<G, Error> {
        let Caller { quorum, ref terms, label, cancellation, .. } = *self;
        let called = quorum.host.now();
        let call = LockCall { quorum, target, terms, label, cancellation };
        let win = match self.win(&call, timeout).await {
            Ok(win) => win,
            Err(error) => {
                let waited = quorum.host.now().since(called);
                let timed_out = (!timeout.is_zero() && waited >= timeout).then_some(waited);
                quorum.host.report(Event::GaveUp(target, &error, timed_out));
                return Err(error);
            }
        };
        let lease = Lease::begin(quorum, win, self.terms, called);
        if let Some(program) = self.program {
            lease.post_note(quorum, program);
        }
        Ok((self.keep)(lease))
    }

    /// Makes the lock call. Other clients wait out a quarantine while they connect, but a lazy one
    /// has not. So if its first call meets a quarantine and has no timeout in which to wait, it
    /// waits here and then tries once more.
    async fn win(&self, call: &LockCall<'_>, timeout: Duration) -> Result<Win, Error> {
        let first_use = &self.quorum.first_use;
        let owes_wait = first_use.owes_wait.load(Relaxed);
        let mut win = lock(call, timeout, self.policy).await;
        let met_quarantine = win.as_ref().is_err_and(|error| error.resumes_in().is_some());
        if owes_wait && timeout.is_zero() && met_quarantine {
            quarantine::wait_out(self.quorum, self.cancellation).await;
            win = Box::pin(lock(call, timeout, self.policy)).await;
            first_use.owes_wait.store(false, Relaxed);
        } else if owes_wait && win.is_ok() {
            first_use.owes_wait.store(false, Relaxed);
        }
        win
    }

    /// Takes those of `targets` that are free. If one fails for any cause but being busy, it
    /// releases the others and returns that error.
    pub(crate) async fn take_each(&self, targets: &[Arc<Target>]) -> Result<Vec<G>, Error> {
        let failure = OnceCell::new();
        let take = async |target| match self.take(target, Duration::ZERO).await {
            Ok(guard) => Some(guard),
            Err(error) if error.is_busy() => None,
            Err(error) => {
                failure.get_or_init(|| error);
                None
            }
        };
        let calls = targets.iter().take_while(|_| failure.get().is_none()).map(take);
        let guards: Vec<_> = join(calls).await.into_iter().flatten().collect();
        let Some(error) = failure.into_inner() else { return Ok(guards) };
        join(guards.iter().map(|guard| guard.lease().release(self.quorum, false))).await;
        Err(error)
    }
}
