//! Waiting for a lock: the queue, the retry policy, deadlines and cancellation.

mod pace;

use std::time::Duration;

use crossbeam_channel::{never, select};

use self::pace::{Pace, Plan};
use crate::cancel::CancelToken;
use crate::clock::Moment;
use crate::engine::Engine;
use crate::error::Error;
use crate::quorum::{Bid, Denied, Grant, Limit, Queued, Turn};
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

/// The attempts that the retry policy counts. Those that the queue prompts come between them.
struct Schedule<'a> {
    policy: &'a dyn RetryPolicy,
    start: Moment,
    failures: u32,
    /// `None` once the policy has given up.
    due: Option<Moment>,
}

impl Schedule<'_> {
    fn count_failure(&mut self) {
        let now = Moment::now();
        self.failures = self.failures.saturating_add(1);
        self.due = self.policy.pause(self.failures, now.since(self.start)).map(|pause| now + pause);
    }
}

impl Wait<'_> {
    /// Tries until `timeout` is over. Zero means one attempt, which only the node timeouts bound.
    pub(crate) fn run(&self, timeout: Duration) -> Result<Grant, Error> {
        if timeout.is_zero() {
            return self.attempt(Turn::Only, Moment::NEVER).map_err(|denied| denied.error);
        }
        let start = Moment::now();
        let deadline = start + timeout;
        self.attempt(Turn::First, deadline.max(start + FIRST_ATTEMPT))
            .or_else(|denied| self.persist(denied, start, deadline))
    }

    fn persist(&self, mut denied: Denied, start: Moment, deadline: Moment) -> Result<Grant, Error> {
        let quorum = &self.engine.quorum;
        let mut schedule = Schedule { policy: self.retry, start, failures: 0, due: Some(start) };
        let (mut queued, mut pace) = (None, Pace::default());
        let (mut began, mut subscribed, mut outage_began) = (start, quorum.subscribed(), None);
        while denied.error.may_pass() {
            if schedule.due.is_some_and(|due| due <= began) {
                schedule.count_failure();
            }
            if schedule.due.is_none() {
                break;
            }
            outage_began = denied.outlook.is_none().then(|| outage_began.unwrap_or(began));
            let give_up =
                outage_began.map_or(deadline, |at| deadline.min(at + self.engine.outage_timeout));
            let plan = match denied.outlook {
                Some(outlook) if queued.is_some() => pace.plan(&outlook, subscribed, Moment::now()),
                Some(outlook) => {
                    queued = Some(quorum.queue(&self.bid, outlook.last_ticket));
                    Plan { look_at: Moment::ORIGIN, will_be_woken: false }
                }
                // A waiter that cannot reach a majority would only be in the way of those who can.
                None => {
                    queued = None;
                    Plan { look_at: Moment::NEVER, will_be_woken: false }
                }
            };
            self.rest(&plan, &mut schedule, give_up, queued.as_ref())?;
            if give_up.has_passed() {
                break;
            }

            queued.iter().for_each(|queued| queued.bell.reset());
            (began, subscribed) = (Moment::now(), quorum.subscribed());
            match self.attempt(queued.as_ref().map_or(Turn::First, Turn::Queued), deadline) {
                Ok(grant) => {
                    queued.into_iter().for_each(Queued::won);
                    return Ok(grant);
                }
                // An attempt that the deadline cut short says less than the one before it.
                Err(cut) if cut.error.is_unavailable() && deadline.has_passed() => break,
                Err(latest) => denied = latest,
            }
        }
        Err(denied.error)
    }

    /// Sleeps until it is time for an attempt or to give up, or a wake-up comes.
    fn rest(
        &self,
        plan: &Plan,
        schedule: &mut Schedule<'_>,
        give_up: Moment,
        queued: Option<&Queued<'_>>,
    ) -> Result<(), Error> {
        let (end, nothing) = (plan.look_at.min(give_up), never());
        while let Some(due) = schedule.due {
            // An attempt that a wake-up would have prompted is known to fail, and is not sent.
            let is_futile = plan.will_be_woken && due < end;
            let pause = due.min(end).left().max(if is_futile {
                Duration::from_millis(1)
            } else {
                Duration::ZERO
            });
            select! {
                recv(queued.map_or(&nothing, |queued| &queued.bell.rung)) -> _ => break,
                recv(self.engine.shutdown.signal()) -> _ => {}
                recv(self.cancel.map_or(&nothing, CancelToken::signal)) -> _ => {}
                default(pause.min(LONGEST_SLEEP)) => {}
            }
            self.check_cancelled()?;
            if end.has_passed() || (due.has_passed() && !is_futile) {
                break;
            }
            if due.has_passed() {
                schedule.count_failure();
            }
        }
        Ok(())
    }

    fn attempt(&self, turn: Turn<'_>, deadline: Moment) -> Result<Grant, Denied> {
        self.check_cancelled()?;
        let limit = Limit { turn, deadline, is_cancelled: &|| self.check_cancelled().is_err() };
        let denied = match self.engine.quorum.acquire(&self.bid, &limit) {
            Ok(grant) => return Ok(grant),
            Err(denied) => denied,
        };
        self.check_cancelled()?;
        Err(denied)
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::thread;
    use std::time::Duration;

    use super::*;
    use crate::retry::Fixed;
    use crate::target::{Mode, Target};
    use crate::testing::Servers;

    #[test]
    fn a_wake_up_during_an_attempt_causes_another() {
        let servers = Servers::start(1).unwrap();
        let client = crate::Client::connect(servers.urls()).unwrap();
        let holder = client.mutex("job").lock().unwrap();
        let engine = client.engine();
        let target = Arc::new(Target::new(engine.quorum.keys(), ["job"], Mode::Exclusive).unwrap());
        let (ample, retry) = (Duration::from_secs(30), Fixed::new(0, Duration::ZERO));
        let wait = Wait {
            engine,
            bid: Bid { target: &target, lease: ample, label: "" },
            retry: &retry,
            cancel: None,
        };
        let (queued, give_up) = (engine.quorum.queue(&wait.bid, 0), Moment::now() + ample);
        let until = |condition: &dyn Fn() -> bool| {
            while !condition() && !give_up.has_passed() {
                thread::sleep(Duration::from_millis(1));
            }
        };
        until(&|| !engine.quorum.subscribed().is_empty());

        // The release comes after the refusal, and its wake-up before the waiter sleeps.
        assert!(wait.attempt(Turn::Queued(&queued), give_up).is_err());
        drop(holder);
        until(&|| !queued.bell.rung_by().is_empty());
        let mut schedule = Schedule {
            policy: &retry,
            start: Moment::ORIGIN,
            failures: 0,
            due: Some(Moment::NEVER),
        };
        wait.rest(
            &Plan { look_at: Moment::NEVER, will_be_woken: true },
            &mut schedule,
            give_up,
            Some(&queued),
        )
        .unwrap();
        assert!(!give_up.has_passed());
    }
}
