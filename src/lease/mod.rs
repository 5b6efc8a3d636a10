//! A lock that is held: how long it is valid, and how it ends. Its guard, its watches and the timer share it.

mod handover;
mod notifier;
mod renewal;
mod timer;

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

pub(crate) use self::notifier::{Callback, Notifier};
use self::timer::Slot;
pub(crate) use self::timer::Timer;
use crate::clock::{self, Moment};
use crate::engine::Engine;
use crate::error::{Error, Loss};
use crate::node::{Claim, NodeError};
use crate::observer::Event;
use crate::quorum::{Extended, Extension, Grant, Released, check_span};
use crate::sync::{lock, wait};

/// What `extend` first allows for its own round trip.
const ROUND_TRIP: Duration = Duration::from_millis(20);

/// How a lock is to be held.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) lease: Duration,
    pub(crate) auto_renew: bool,
    pub(crate) min_hold: Option<Duration>,
    pub(crate) max_hold: Option<Duration>,
    pub(crate) release_when_lost: bool,
}

pub(crate) struct Lease {
    claim: Arc<Claim>,
    pub(crate) token: u64,
    began: Moment,
    terms: Terms,
    /// The end of `min_hold`.
    not_before: Option<Moment>,
    /// The end of `max_hold`.
    not_after: Moment,
    slot: Slot,
    state: Mutex<State>,
    ended: Condvar,
}

struct State {
    /// It moves only while it is still to come, so a lease that was seen to be over stays over.
    valid_until: Moment,
    end: Option<Loss>,
    renew_at: Moment,
    renewal: Option<Box<Extension>>,
    /// Why the last extend was not confirmed.
    trouble: Vec<NodeError>,
    callbacks: Vec<Callback>,
    is_watched: bool,
}

impl Lease {
    /// Starts to look after a lock that was won by a call that began at `asked`.
    pub(crate) fn begin(engine: &Engine, grant: Grant, terms: Terms, asked: Moment) -> Arc<Lease> {
        let began = Moment::now();
        let event = || Event::Acquired(Arc::clone(&grant.claim.target), began.since(asked));
        engine.quorum.events().send(event);
        let not_after = terms.max_hold.map_or(Moment::NEVER, |span| grant.start + span);
        let valid_until = grant.valid_until.min(not_after);
        let renew_at = match terms.auto_renew {
            true => renewal::due(grant.start, terms.lease, grant.valid_until),
            false => Moment::NEVER,
        };
        let lease = Arc::new(Lease {
            claim: grant.claim,
            token: grant.token,
            began,
            terms,
            not_before: terms.min_hold.map(|span| began + span),
            not_after,
            slot: Slot::default(),
            state: Mutex::new(State {
                valid_until,
                end: None,
                renew_at,
                renewal: None,
                trouble: Vec::new(),
                callbacks: Vec::new(),
                is_watched: false,
            }),
            ended: Condvar::new(),
        });
        if !engine.timer.schedule(&lease, renew_at.min(valid_until)) {
            lease.abandon(engine);
        }
        lease
    }

    /// The lock's name or names, quoted for a message.
    pub(crate) fn name(&self) -> String {
        self.claim.target.to_string()
    }

    pub(crate) fn id(&self) -> String {
        self.claim.id.simple().to_string()
    }

    /// Why the lock is not held, if it is not. The clock decides, whether or not the timer has run.
    fn loss(&self, state: &State) -> Option<Loss> {
        let lapse = if state.valid_until == self.not_after { Loss::MaxHold } else { Loss::Expired };
        state.end.or_else(|| state.valid_until.has_passed().then_some(lapse))
    }

    fn error(&self, state: &State, why: Loss) -> Error {
        let causes = if why == Loss::Expired { state.trouble.clone() } else { Vec::new() };
        Error::lost(self.name(), why, causes)
    }

    /// The end of validity, if it is still to come.
    pub(crate) fn valid_until(&self) -> Result<Moment, Error> {
        let state = lock(&self.state);
        match self.loss(&state) {
            Some(why) => Err(self.error(&state, why)),
            None => Ok(state.valid_until),
        }
    }

    pub(crate) fn remaining(&self) -> Duration {
        self.valid_until().map_or(Duration::ZERO, Moment::left)
    }

    /// Waits until the lock is not held or it is `deadline`, and tells whether it is not held.
    pub(crate) fn wait_lost(&self, deadline: Moment) -> bool {
        let mut state = lock(&self.state);
        state.is_watched = true;
        while self.loss(&state).is_none() {
            if deadline.has_passed() {
                return false;
            }
            let next = deadline.min(state.valid_until);
            state = wait(&self.ended, state, next);
        }
        true
    }

    pub(crate) fn on_lost(&self, engine: &Engine, callback: Callback) {
        let mut state = lock(&self.state);
        let Some(why) = state.end else {
            return state.callbacks.push(callback);
        };
        let error = self.error(&state, why);
        drop(state);
        engine.notifier.call(vec![callback], &error);
    }

    /// Makes the lock valid for at least `span` from when this returns.
    pub(crate) fn extend(&self, engine: &Engine, span: Duration) -> Result<(), Error> {
        check_span("the extension", span)?;
        let mut round_trip = ROUND_TRIP;
        loop {
            self.valid_until()?;
            let start = Moment::now();
            if start + span > self.not_after {
                return Err(Error::config(format!(
                    "extending lock {} by {span:?} would pass its max_hold",
                    self.name()
                )));
            }
            self.ask(engine, engine.quorum.drift.lease_for(span + round_trip))?;
            if self.valid_until()?.left() >= span {
                return Ok(());
            }
            round_trip = 2 * round_trip.max(Moment::now().since(start));
        }
    }

    /// Asks the servers whether the lock is held: an extend that adds no time.
    pub(crate) fn verify(&self, engine: &Engine) -> Result<(), Error> {
        let left = clock::millis(self.valid_until()?.left()).max(1);
        self.ask(engine, Duration::from_millis(left))
    }

    fn ask(&self, engine: &Engine, length: Duration) -> Result<(), Error> {
        let quorum = &engine.quorum;
        let outcome =
            quorum.extend(&self.claim, length, Some(self.valid_until()?), None).wait(quorum);
        self.apply(engine, outcome)
    }

    /// Takes in the outcome of an extend.
    fn apply(&self, engine: &Engine, outcome: Extended) -> Result<(), Error> {
        let mut state = lock(&self.state);
        match (self.loss(&state), outcome) {
            (None, Extended::Until(moment)) => {
                state.valid_until = state.valid_until.max(moment).min(self.not_after);
                state.trouble.clear();
                Ok(())
            }
            (None, Extended::Unknown(error)) => {
                state.trouble = error.node_errors().to_vec();
                Err(error)
            }
            (None, Extended::Lost(why)) => Err(self.lose(engine, state, why)),
            (Some(why), outcome) => {
                if let Extended::Unknown(error) = outcome {
                    state.trouble = error.node_errors().to_vec();
                }
                Err(self.lose(engine, state, why))
            }
        }
    }

    /// Ends the lease and releases it. Fails if it was lost, or if too few nodes answer.
    pub(crate) fn release(&self, engine: &Engine, keeps_min_hold: bool) -> Result<(), Error> {
        let not_before = self.not_before.filter(|_| keeps_min_hold);
        let state = lock(&self.state);
        if let Some(why) = self.loss(&state) {
            let error = self.lose(engine, state, why);
            if !self.terms.release_when_lost {
                engine.quorum.discard(&self.claim, not_before);
            }
            return Err(error);
        }
        let callbacks = self.end(engine, state, Loss::Released);
        let released = match engine.quorum.release(&self.claim, not_before) {
            Released::Done => Ok(()),
            Released::Unconfirmed(error) => Err(error),
            Released::Lost => {
                let error = Error::lost(self.name(), Loss::Gone, Vec::new());
                return Err(self.announce(engine, callbacks, error));
            }
        };
        self.announce_release(engine);
        released
    }

    fn announce_release(&self, engine: &Engine) {
        let target = &self.claim.target;
        engine
            .quorum
            .events()
            .send(|| Event::Released(Arc::clone(target), Moment::now().since(self.began)));
    }

    /// Ends the lease because its client has closed.
    fn abandon(&self, engine: &Engine) {
        self.lose(engine, lock(&self.state), Loss::Closed);
    }

    /// Ends the lease as lost, unless it has ended already, and returns why it is not held.
    fn lose(&self, engine: &Engine, state: MutexGuard<'_, State>, why: Loss) -> Error {
        let error = self.error(&state, state.end.unwrap_or(why));
        if state.end.is_some() {
            return error;
        }
        let callbacks = self.end(engine, state, why);
        // After a close the holder may still be at work, and the rest of its lease protects it.
        if why != Loss::Closed && self.terms.release_when_lost {
            engine.quorum.discard(&self.claim, self.not_before);
        }
        self.announce(engine, callbacks, error)
    }

    fn end(&self, engine: &Engine, mut state: MutexGuard<'_, State>, why: Loss) -> Vec<Callback> {
        state.end = Some(why);
        state.renewal = None;
        let callbacks = std::mem::take(&mut state.callbacks);
        if state.is_watched {
            self.ended.notify_all();
        }
        drop(state);
        engine.timer.cancel(self);
        callbacks
    }

    fn announce(&self, engine: &Engine, callbacks: Vec<Callback>, error: Error) -> Error {
        log::warn!("{error}");
        engine.quorum.events().send(|| Event::Lost(Arc::clone(&self.claim.target), error.clone()));
        engine.notifier.call(callbacks, &error);
        error
    }
}
