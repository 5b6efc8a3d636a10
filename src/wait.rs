//! Waiting for a lock: attempts, the pauses between them, deadlines and cancellation.

use std::time::Duration;

use crossbeam_channel::{never, select};

use crate::cancel::CancelToken;
use crate::clock::Moment;
use crate::engine::Engine;
use crate::error::Error;
use crate::quorum::{Bid, Grant, Limit};
use crate::retry::RetryPolicy;
use crate::sync::LONGEST_SLEEP;

/// What a first attempt gets however near the deadline is, so that a short wait can win a free lock.
const FIRST_ATTEMPT: Duration = Duration::from_millis(250);

/// One lock call.
pub(crate) struct Wait<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) bid: Bid<'a>,
    pub(crate) retry: &'a dyn RetryPolicy,
    pub(crate) cancel: Option<&'a CancelToken>,
}

impl Wait<'_> {
    /// Tries until `timeout` is over. Zero means one attempt, which only the node timeouts bound.
    pub(crate) fn run(&self, timeout: Duration) -> Result<Grant, Error> {
        if timeout.is_zero() {
            return self.attempt(Moment::NEVER);
        }
        let start = Moment::now();
        let deadline = start + timeout;
        let mut outcome = self.attempt(deadline.max(start + FIRST_ATTEMPT));
        let (mut attempt_began, mut outage_began) = (start, None);
        let mut failures = 0_u32;
        loop {
            let error = match outcome {
                Err(error) if error.may_pass() => error,
                decided => return decided,
            };
            outage_began = error.is_unavailable().then(|| outage_began.unwrap_or(attempt_began));
            let give_up = outage_began
                .map_or(deadline, |began| deadline.min(began + self.engine.outage_timeout));
            failures = failures.saturating_add(1);
            let Some(pause) = self.retry.pause(failures, Moment::now().since(start)) else {
                return Err(error);
            };
            self.sleep_until(give_up.min(Moment::now() + pause))?;
            if give_up.has_passed() {
                return Err(error);
            }
            attempt_began = Moment::now();
            outcome = match self.attempt(deadline) {
                // An attempt that the deadline cut short says less than the one before it.
                Err(cut) if cut.is_unavailable() && deadline.has_passed() => return Err(error),
                outcome => outcome,
            };
        }
    }

    fn attempt(&self, deadline: Moment) -> Result<Grant, Error> {
        self.check_cancelled()?;
        let limit = Limit { deadline, is_cancelled: &|| self.check_cancelled().is_err() };
        self.engine
            .quorum
            .acquire(&self.bid, &limit)
            .or_else(|error| self.check_cancelled().and(Err(error)))
    }

    fn sleep_until(&self, end: Moment) -> Result<(), Error> {
        let no_token = never();
        while !end.has_passed() {
            select! {
                recv(self.engine.shutdown.signal()) -> _ => {}
                recv(self.cancel.map_or(&no_token, CancelToken::signal)) -> _ => {}
                default(end.left().min(LONGEST_SLEEP)) => {}
            }
            self.check_cancelled()?;
        }
        Ok(())
    }

    fn check_cancelled(&self) -> Result<(), Error> {
        if self.engine.shutdown.is_cancelled() {
            Err(Error::cancelled("the client was shut down"))
        } else if self.cancel.is_some_and(CancelToken::is_cancelled) {
            Err(Error::cancelled("the wait was cancelled"))
        } else {
            Ok(())
        }
    }
}
