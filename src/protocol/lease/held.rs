//! A lock that is held: how long it is valid, and how it ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use log::Level;

use super::extend::{Extended, Extension, ValidLock};
use super::release::{discard, post, release};
use super::terms::Terms;
use super::turns::Turn;
use crate::format::fault::NodeError;
use crate::format::remarks::Note;
use crate::moment::Moment;
use crate::protocol::call::acquire::Win;
use crate::protocol::error::{Error, Loss};
use crate::protocol::host::{Callback, Event};
use crate::protocol::quorum::Quorum;
use crate::protocol::time::Time;
use crate::protocol::vote::claim::Claim;
use crate::sync::lock;

/// A lock that was won. Its guard, its watches and the timer share it.
///
/// | state | how it shows in [`LeaseState`] | what comes next |
/// |---|---|---|
/// | Valid | no `turn`, and no `renewal` | At `renew_at` it asks for a turn. |
/// | Waiting for its turn | a `turn` that has not come | It posts an extend when the turn comes. |
/// | Renewing | a `renewal` | It is valid for longer, or tries again soon, or ends if a majority lacked the key. |
/// | Lapsed | `valid_until` has passed, or a node has objected | Whoever finds that out ends it. |
/// | Ended | `end` says why | Nothing, because no lease ever becomes valid again. |
///
/// It is valid in the first three states. In any of them it can lapse, or be ended by a release, a
/// hand-over or the closing of its client.
pub(crate) struct Lease {
    pub(crate) claim: Arc<Claim>,
    pub(crate) token: u64,
    pub(super) terms: Terms,
    began: Moment,
    /// The end of `min_hold`. A release leaves the key until then.
    pub(super) not_before: Option<Moment>,
    /// The end of `max_hold`. No renewal makes the guard valid beyond it.
    pub(super) not_after: Moment,
    /// Whether its holder has let go of it. Losing the lock does not set this.
    is_given_up: AtomicBool,
    pub(super) state: Mutex<LeaseState>,
}

/// What changes while a lock is held.
pub(super) struct LeaseState {
    /// The guard is valid until then. This is moved only before it has passed, so a lease that has
    /// expired stays expired.
    pub(super) valid_until: Moment,
    pub(super) end: Option<Loss>,
    pub(super) renew_at: Moment,
    /// When its acquire or its last renewal began.
    pub(super) asked: Moment,
    pub(super) turn: Option<Turn>,
    pub(super) renewal: Option<Box<Extension>>,
    /// Why the last extend was not confirmed.
    causes: Vec<NodeError>,
    /// The reason that was given for a forced release.
    break_reason: Box<str>,
    pub(super) note: Option<Box<Note>>,
    /// What the user wants to run if the lock is lost.
    pub(super) callbacks: Vec<Callback>,
    /// The threads that wait for the lease to end.
    pub(super) wakers: Vec<Waker>,
}

impl Lease {
    /// Makes the lease of a lock that was won by a call that began at `called`.
    pub(crate) fn begin(quorum: &Quorum, win: Win, terms: Terms, called: Moment) -> Lease {
        debug_assert!(!win.claim.has_ended(), "a claim that was undone gives no guard");
        debug_assert!(quorum.is_majority(win.claim.reached().len()), "a majority was asked");
        debug_assert!(
            win.valid_until <= win.start + win.claim.longest_lease(),
            "a guard is valid for no longer than the nodes keep its key"
        );
        let began = quorum.host.now();
        quorum.host.report(Event::Acquired(&win.claim.target, began.since(called)));
        let not_after = terms.max_hold.map_or(Moment::NEVER, |span| win.start + span);
        Lease {
            claim: win.claim,
            token: win.token,
            terms,
            began,
            not_before: terms.min_hold.map(|span| began + span),
            not_after,
            is_given_up: AtomicBool::new(false),
            state: Mutex::new(LeaseState {
                valid_until: win.valid_until.min(not_after),
                end: None,
                renew_at: terms.renewal_due(win.start, win.valid_until),
                asked: win.start,
                turn: None,
                renewal: None,
                causes: Vec::new(),
                break_reason: Box::default(),
                note: None,
                callbacks: Vec::new(),
                wakers: Vec::new(),
            }),
        }
    }

    /// Says why the lock is not held, if it is not. The clock decides, even if the timer is late.
    fn loss(&self, state: &LeaseState, time: &dyn Time) -> Option<Loss> {
        if state.end.is_some() {
            state.end
        } else if self.claim.has_objection.load(SeqCst) {
            Some(Loss::OtherList)
        } else if time.now() < state.valid_until {
            None
        } else if state.valid_until == self.not_after {
            Some(Loss::MaxHold)
        } else {
            Some(Loss::Expired)
        }
    }

    pub(super) fn error(&self, state: &LeaseState, why: Loss) -> Error {
        let causes = if why == Loss::Expired { state.causes.clone() } else { Vec::new() };
        Error::lost(self.claim.target.to_string(), why, &state.break_reason, causes)
    }

    /// Returns the end of validity if that is still to come, and otherwise says why the lock is
    /// lost.
    pub(crate) fn valid_until(&self, time: &dyn Time) -> Result<Moment, Error> {
        let state = lock(&self.state);
        match self.loss(&state, time) {
            Some(why) => Err(self.error(&state, why)),
            None => Ok(state.valid_until),
        }
    }

    pub(crate) fn remaining(&self, time: &dyn Time) -> Duration {
        self.valid_until(time).map_or(Duration::ZERO, |end| end.since(time.now()))
    }

    /// Locks the state of a lease that is valid. One that has lapsed unnoticed is ended here.
    pub(super) fn if_valid(&self, quorum: &Quorum) -> Result<MutexGuard<'_, LeaseState>, Error> {
        let state = lock(&self.state);
        match self.loss(&state, &*quorum.host) {
            Some(why) => Err(self.end_as_lost(quorum, state, why)),
            None => Ok(state),
        }
    }

    /// Asks the nodes to keep the key for `length` from now. `valid_until` is when the guard's
    /// validity ends without this extend.
    pub(super) fn post_extend(
        &self,
        quorum: &Quorum,
        length: Duration,
        valid_until: Moment,
    ) -> Extension {
        let note = lock(&self.state).note.as_ref().map(|note| note.write().into());
        let valid = ValidLock { until: valid_until, lease: self.terms.lease };
        Extension::start(quorum, &self.claim, length, Some(valid), note)
    }

    /// Takes in the outcome of an extend. It counts only if the lease is still valid, because
    /// someone else may have held the lock since it lapsed.
    pub(super) fn apply(&self, quorum: &Quorum, outcome: Extended) -> Result<(), Error> {
        if let Extended::Unknown(error) = &outcome {
            lock(&self.state).causes = error.node_errors().to_vec();
        }
        let mut state = self.if_valid(quorum)?;
        match outcome {
            Extended::Until(moment) => {
                debug_assert!(
                    state.valid_until <= self.not_after,
                    "no guard outlasts its max_hold"
                );
                debug_assert!(
                    moment <= quorum.host.now() + self.claim.longest_lease(),
                    "an extend gives no more time than the nodes were asked for"
                );
                if moment > state.valid_until {
                    state.valid_until = moment.min(self.not_after);
                    let left = state.valid_until.since(quorum.host.now());
                    quorum.host.report(Event::Renewed(&self.claim.target, left));
                }
                state.causes.clear();
                Ok(())
            }
            Extended::Unknown(error) => Err(error),
            Extended::Lost(why, reason) => {
                state.break_reason = reason.into();
                Err(self.end_as_lost(quorum, state, why))
            }
        }
    }

    /// Ends the lease and releases it. Fails if it was lost, or if too few nodes answer.
    pub(crate) async fn release(&self, quorum: &Quorum, keeps_min_hold: bool) -> Result<(), Error> {
        let not_before = self.min_hold_end(keeps_min_hold);
        let callbacks = self.end_as_released(quorum, not_before)?;
        match release(quorum, &self.claim, not_before).await {
            Err(error) if error.is_lost() => Err(self.announce_loss(quorum, callbacks, error)),
            released => {
                self.announce_release(quorum);
                released
            }
        }
    }

    /// Does the same as [`release`](Lease::release), but does not wait for the nodes.
    pub(crate) fn post_release(&self, quorum: &Quorum, keeps_min_hold: bool) {
        let not_before = self.min_hold_end(keeps_min_hold);
        if self.end_as_released(quorum, not_before).is_ok() {
            post(quorum, &self.claim, not_before, None);
            self.announce_release(quorum);
        }
    }

    /// Ends the lease before its release is sent, so that no guard is valid once a key may be gone.
    fn end_as_released(
        &self,
        quorum: &Quorum,
        not_before: Option<Moment>,
    ) -> Result<Vec<Callback>, Error> {
        self.give_up();
        match self.if_valid(quorum) {
            Ok(state) => Ok(self.end(state, Loss::Released)),
            Err(error) => {
                // With `release_when_lost`, the keys were deleted when the loss was found. Without
                // it, they were left for this release.
                if !self.terms.release_when_lost {
                    discard(quorum, &self.claim, not_before);
                }
                Err(error)
            }
        }
    }

    pub(super) fn give_up(&self) {
        self.is_given_up.store(true, Relaxed);
    }

    pub(crate) fn is_given_up(&self) -> bool {
        self.is_given_up.load(Relaxed)
    }

    /// Whether the key is to stay for its `min_hold`, after work that `has_succeeded` or not.
    pub(crate) fn keeps_min_hold(&self, has_succeeded: bool) -> bool {
        has_succeeded || !self.terms.needs_success
    }

    /// Says until when a release leaves the key, if it does.
    fn min_hold_end(&self, keeps_min_hold: bool) -> Option<Moment> {
        if keeps_min_hold { self.not_before } else { None }
    }

    /// Ends the lease as lost, unless it has ended already.
    pub(crate) fn lose(&self, quorum: &Quorum, why: Loss) {
        self.end_as_lost(quorum, lock(&self.state), why);
    }

    fn end_as_lost(&self, quorum: &Quorum, state: MutexGuard<'_, LeaseState>, why: Loss) -> Error {
        let error = self.error(&state, state.end.unwrap_or(why));
        if state.end.is_some() {
            return error;
        }
        let callbacks = self.end(state, why);
        // After a close the holder may still be at work, and the rest of its lease protects it.
        if why != Loss::Closed && self.terms.release_when_lost {
            discard(quorum, &self.claim, self.min_hold_end(self.keeps_min_hold(false)));
        }
        self.announce_loss(quorum, callbacks, error)
    }

    /// Marks the lease as ended, and returns its callbacks, which are to run only after a loss.
    pub(super) fn end(&self, mut state: MutexGuard<'_, LeaseState>, why: Loss) -> Vec<Callback> {
        debug_assert!(state.end.is_none(), "a lease ends once");
        (state.end, state.turn, state.renewal) = (Some(why), None, None);
        state.wakers.drain(..).for_each(Waker::wake);
        std::mem::take(&mut state.callbacks)
    }

    pub(super) fn announce_release(&self, quorum: &Quorum) {
        let held_for = quorum.host.now().since(self.began);
        quorum.host.report(Event::Released(&self.claim.target, held_for));
    }

    fn announce_loss(&self, quorum: &Quorum, callbacks: Vec<Callback>, error: Error) -> Error {
        quorum.host.report(Event::Lost(&self.claim.target, &error));
        quorum.host.report(Event::Callbacks(callbacks, &error));
        quorum.host.report(Event::Log(Level::Warn, format_args!("{error}")));
        error
    }
}
