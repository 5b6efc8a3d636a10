//! A caller's settings, with which it takes one lock or many.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::asker::Cancellation;
use super::ballot::Bid;
use super::lock::lock;
use super::retry::Policy;
use crate::format::target::Target;
use crate::protocol::error::Error;
use crate::protocol::host::Event;
use crate::protocol::lease::held::Lease;
use crate::protocol::lease::terms::Terms;
use crate::protocol::quarantine;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::join;

/// A lease that its host renews.
pub(crate) trait Guard {
    fn lease(&self) -> &Lease;
}

pub(crate) struct Caller<'a, G> {
    pub(crate) quorum: &'a Quorum,
    pub(crate) terms: Terms,
    pub(crate) label: &'a str,
    /// For the note, if the holder is to keep one.
    pub(crate) program: Option<&'a str>,
    pub(crate) policy: Policy<'a>,
    pub(crate) cancellation: Cancellation<'a>,
    pub(crate) keep: &'a dyn Fn(Lease) -> G,
}

impl<G: Guard> Caller<'_, G> {
    pub(crate) async fn take(&self, target: &Arc<Target>, timeout: Duration) -> Result<G, Error> {
        let (quorum, asked) = (self.quorum, self.quorum.host.now());
        let bid = Bid { target, terms: &self.terms, label: self.label };
        let owes_wait = quorum.first_use.owes_wait.load(Relaxed);
        let call = || lock(quorum, &bid, timeout, self.policy, self.cancellation);
        let mut grant = call().await;
        // A lazy client connects in its first call, so it waits here unless the call has a time limit.
        if owes_wait
            && timeout.is_zero()
            && grant.as_ref().is_err_and(|it| it.resumes_in().is_some())
        {
            quarantine::wait_out(quorum, self.cancellation).await;
            grant = Box::pin(call()).await;
            quorum.first_use.owes_wait.store(false, Relaxed);
        } else if owes_wait && grant.is_ok() {
            quorum.first_use.owes_wait.store(false, Relaxed);
        }
        let grant = grant.inspect_err(|error| {
            let waited = quorum.host.now().since(asked);
            let timed_out = Some(waited).filter(|_| !timeout.is_zero() && waited >= timeout);
            quorum.host.report(Event::GaveUp(target, error, timed_out));
        })?;
        let lease = Lease::begin(quorum, grant, self.terms, asked);
        if let Some(program) = self.program {
            lease.post_note(quorum, program);
        }
        Ok((self.keep)(lease))
    }

    /// Takes those that are free. If any fails for another cause, it takes none.
    pub(crate) async fn take_each(&self, targets: &[Arc<Target>]) -> Result<Vec<G>, Error> {
        let failure = OnceCell::new();
        let take = async |target| match self.take(target, Duration::ZERO).await {
            Err(error) if !error.is_busy() => failure.set(error).ok().and(None),
            taken => taken.ok(),
        };
        let calls = targets.iter().take_while(|_| failure.get().is_none()).map(take);
        let guards: Vec<_> = join(calls).await.into_iter().flatten().collect();
        let Some(error) = failure.into_inner() else { return Ok(guards) };
        join(guards.iter().map(|guard| guard.lease().release(self.quorum, false))).await;
        Err(error)
    }
}
