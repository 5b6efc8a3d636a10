//! A lock that is held: how long it is valid, and how it ends. Its guard, its watches and the timer share it.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker};
use std::time::Duration;

use log::Level;

use super::extend::{Extended, Extension, Valid};
use super::release::{Released, discard, post, release};
use super::terms::Terms;
use super::turns::Turn;
use crate::format::fault::NodeError;
use crate::format::remarks::Note;
use crate::format::target::Mode;
use crate::moment::{Moment, millis};
use crate::protocol::call::ballot::Grant;
use crate::protocol::error::{Error, Loss};
use crate::protocol::host::{Callback, Event};
use crate::protocol::quorum::Quorum;
use crate::protocol::time::{Awaited, Time, until};
use crate::protocol::validity::check_span;
use crate::protocol::vote::claim::Claim;
use crate::sync::lock;

/// What `extend` first allows for its own round trip.
const ROUND_TRIP: Duration = Duration::from_millis(20);

pub(crate) struct Lease {
    pub(crate) claim: Arc<Claim>,
    pub(crate) token: u64,
    pub(super) terms: Terms,
    began: Moment,
    /// The end of `min_hold`.
    pub(super) not_before: Option<Moment>,
    /// The end of `max_hold`.
    pub(super) not_after: Moment,
    /// Whether its holder has let go of it, which it also does with a lock that was lost.
    is_given_up: AtomicBool,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    /// It moves only while it is still to come, so a lease that was seen to be over stays over.
    pub(super) valid_until: Moment,
    end: Option<Loss>,
    pub(super) renew_at: Moment,
    /// When its acquire or its last renewal began.
    pub(super) asked: Moment,
    pub(super) turn: Option<Turn>,
    pub(super) renewal: Option<Box<Extension>>,
    /// Why the last extend was not confirmed.
    trouble: Vec<NodeError>,
    /// What whoever forced its release has said.
    reason: Box<str>,
    note: Option<Box<Note>>,
    callbacks: Vec<Callback>,
    watchers: Vec<Waker>,
}

impl Lease {
    /// Starts on a lock that was won by a call that began at `asked`.
    pub(crate) fn begin(quorum: &Quorum, grant: Grant, terms: Terms, asked: Moment) -> Lease {
        debug_assert!(!grant.claim.has_ended(), "a claim that was undone gives no guard");
        debug_assert!(quorum.is_majority(grant.claim.reached().len()), "a majority was asked");
        debug_assert!(
            grant.valid_until <= grant.start + grant.claim.longest_lease(),
            "a guard is valid for no longer than the nodes keep its key"
        );
        let began = quorum.host.now();
        quorum.host.report(Event::Acquired(&grant.claim.target, began.since(asked)));
        let not_after = terms.max_hold.map_or(Moment::NEVER, |span| grant.start + span);
        Lease {
            claim: grant.claim,
            token: grant.token,
            terms,
            began,
            not_before: terms.min_hold.map(|span| began + span),
            not_after,
            is_given_up: AtomicBool::new(false),
            state: Mutex::new(State {
                valid_until: grant.valid_until.min(not_after),
                end: None,
                renew_at: terms.renewal_due(grant.start, grant.valid_until),
                asked: grant.start,
                turn: None,
                renewal: None,
                trouble: Vec::new(),
                reason: Box::default(),
                note: None,
                callbacks: Vec::new(),
                watchers: Vec::new(),
            }),
        }
    }

    /// Why the lock is not held, if it is not. The clock decides, whether or not the timer has run.
    fn loss(&self, state: &State, time: &dyn Time) -> Option<Loss> {
        let lapse = if state.valid_until == self.not_after { Loss::MaxHold } else { Loss::Expired };
        let dispute = self.claim.is_disputed.load(SeqCst).then_some(Loss::OtherList);
        state.end.or(dispute).or_else(|| (time.now() >= state.valid_until).then_some(lapse))
    }

    fn error(&self, state: &State, why: Loss) -> Error {
        let causes = if why == Loss::Expired { state.trouble.clone() } else { Vec::new() };
        Error::lost(self.claim.target.to_string(), why, &state.reason, causes)
    }

    /// The end of validity, if it is still to come.
    pub(crate) fn valid_until(&self, time: &dyn Time) -> Result<Moment, Error> {
        let state = lock(&self.state);
        self.loss(&state, time).map_or(Ok(state.valid_until), |why| Err(self.error(&state, why)))
    }

    pub(crate) fn remaining(&self, time: &dyn Time) -> Duration {
        self.valid_until(time).map_or(Duration::ZERO, |end| end.since(time.now()))
    }

    /// The state of a lease that is valid. One that has lapsed unnoticed is ended here.
    pub(super) fn if_valid(&self, quorum: &Quorum) -> Result<MutexGuard<'_, State>, Error> {
        let state = lock(&self.state);
        match self.loss(&state, &*quorum.host) {
            Some(why) => Err(self.end_as_lost(quorum, state, why)),
            None => Ok(state),
        }
    }

    /// Waits until the lock is not held or it is `deadline`, and tells whether it is not held.
    pub(crate) async fn wait_lost(&self, time: &dyn Time, deadline: Moment) -> bool {
        let ours = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        lock(&self.state).watchers.push(ours.clone());
        while let Ok(valid_until) = self.valid_until(time)
            && time.now() < deadline
        {
            let has_ended = |_: &Waker| lock(&self.state).end.is_some();
            until(time, deadline.min(valid_until), Awaited::Change, has_ended).await;
        }
        lock(&self.state).watchers.retain(|waker| !waker.will_wake(&ours));
        self.valid_until(time).is_err()
    }

    pub(crate) fn on_lost(&self, quorum: &Quorum, callback: Callback) {
        let mut state = lock(&self.state);
        let Some(why) = state.end else {
            return state.callbacks.push(callback);
        };
        let error = self.error(&state, why);
        drop(state);
        quorum.host.report(Event::Callbacks(vec![callback], &error));
    }

    /// Makes the lock valid for at least `span` from when this returns.
    pub(crate) async fn extend(&self, quorum: &Quorum, span: Duration) -> Result<(), Error> {
        check_span("the extension", span)?;
        let (host, mut round_trip) = (&*quorum.host, ROUND_TRIP);
        loop {
            let (valid_until, start) = (self.valid_until(host)?, host.now());
            if start + span > self.not_after {
                let name = &self.claim.target;
                return Err(Error::config(format!(
                    "extending lock {name} by {span:?} would pass its max_hold"
                )));
            }
            let length = quorum.settings.drift.lease_for(span + round_trip);
            self.apply(quorum, self.ask(quorum, length, valid_until).wait(quorum).await)?;
            if self.valid_until(host)?.since(host.now()) >= span {
                return Ok(());
            }
            round_trip = 2 * round_trip.max(host.now().since(start));
        }
    }

    /// Asks the servers whether the lock is held.
    pub(crate) async fn verify(&self, quorum: &Quorum) -> Result<(), Error> {
        let valid_until = self.valid_until(&*quorum.host)?;
        self.apply(quorum, self.ask_for_no_more(quorum, valid_until).wait(quorum).await)
    }

    /// Has every extend from now on write this note.
    pub(crate) fn set_note(&self, program: &str, text: &str) {
        let mut state = lock(&self.state);
        let version = state.note.as_ref().map_or(1, |note| note.version + 1);
        let (program, text) = (program.into(), text.into());
        state.note = Some(Box::new(Note { token: self.token, version, program, text }));
        self.claim.add_note();
    }

    /// Writes a first note, and does not wait. Only now is the token certain.
    pub(crate) fn post_note(&self, quorum: &Quorum, program: &str) {
        self.set_note(program, "");
        let _ = self.valid_until(&*quorum.host).map(|end| self.ask_for_no_more(quorum, end));
    }

    /// Makes a writer a reader. Any request that follows does that on the nodes that missed this one.
    pub(crate) async fn downgrade(&self, quorum: &Quorum) -> Result<(), Error> {
        let target = &self.claim.target;
        if target.names.len() > 1 || matches!(target.mode, Mode::Permit(_)) {
            let message =
                format!("lock {target} cannot be downgraded: only a writer of one name can");
            return Err(Error::config(message));
        }
        self.claim.downgrade();
        self.verify(quorum).await
    }

    pub(super) fn ask(&self, quorum: &Quorum, length: Duration, valid_until: Moment) -> Extension {
        let note = lock(&self.state).note.as_ref().map(|note| note.write().into());
        let valid = Valid { until: valid_until, lease: self.terms.lease };
        Extension::start(quorum, &self.claim, length, Some(valid), note)
    }

    /// An extend that adds no time.
    pub(super) fn ask_for_no_more(&self, quorum: &Quorum, valid_until: Moment) -> Extension {
        let left = millis(valid_until.since(quorum.host.now())).max(1);
        self.ask(quorum, Duration::from_millis(left), valid_until)
    }

    /// Takes in the outcome of an extend.
    pub(super) fn apply(&self, quorum: &Quorum, outcome: Extended) -> Result<(), Error> {
        if let Extended::Unknown(error) = &outcome {
            lock(&self.state).trouble = error.node_errors().to_vec();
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
                state.trouble.clear();
                Ok(())
            }
            Extended::Unknown(error) => Err(error),
            Extended::Lost(why, reason) => {
                state.reason = reason.into();
                Err(self.end_as_lost(quorum, state, why))
            }
        }
    }

    /// Ends the lease and releases it. Fails if it was lost, or if too few nodes answer.
    pub(crate) async fn release(&self, quorum: &Quorum, keeps_min_hold: bool) -> Result<(), Error> {
        let not_before = self.not_before.filter(|_| keeps_min_hold);
        let callbacks = self.end_as_released(quorum, not_before)?;
        let released = match release(quorum, &self.claim, not_before).await {
            Released::Done => Ok(()),
            Released::Unconfirmed(error) => Err(error),
            Released::Lost => {
                let error = Error::lost(self.claim.target.to_string(), Loss::Gone, "", Vec::new());
                return Err(self.announce_loss(quorum, callbacks, error));
            }
        };
        self.announce_release(quorum);
        released
    }

    /// As [`release`](Lease::release), but it does not wait.
    pub(crate) fn post_release(&self, quorum: &Quorum, keeps_min_hold: bool) {
        let not_before = self.not_before.filter(|_| keeps_min_hold);
        if self.end_as_released(quorum, not_before).is_ok() {
            post(quorum, &self.claim, not_before, None);
            self.announce_release(quorum);
        }
    }

    fn end_as_released(
        &self,
        quorum: &Quorum,
        not_before: Option<Moment>,
    ) -> Result<Vec<Callback>, Error> {
        self.give_up();
        let ended = self.if_valid(quorum).map(|state| self.end(state, Loss::Released));
        ended.inspect_err(|_| {
            if !self.terms.release_when_lost {
                discard(quorum, &self.claim, not_before);
            }
        })
    }

    pub(super) fn give_up(&self) {
        self.is_given_up.store(true, Relaxed);
    }

    pub(crate) fn is_given_up(&self) -> bool {
        self.is_given_up.load(Relaxed)
    }

    /// Whether work that has ended like this keeps its `min_hold`.
    pub(crate) fn keeps_min_hold(&self, has_succeeded: bool) -> bool {
        has_succeeded || !self.terms.needs_success
    }

    /// Ends the lease as lost, unless it has ended already.
    pub(crate) fn lose(&self, quorum: &Quorum, why: Loss) {
        self.end_as_lost(quorum, lock(&self.state), why);
    }

    fn end_as_lost(&self, quorum: &Quorum, state: MutexGuard<'_, State>, why: Loss) -> Error {
        let error = self.error(&state, state.end.unwrap_or(why));
        if state.end.is_some() {
            return error;
        }
        let callbacks = self.end(state, why);
        // After a close the holder may still be at work, and the rest of its lease protects it.
        if why != Loss::Closed && self.terms.release_when_lost {
            discard(quorum, &self.claim, self.not_before.filter(|_| self.keeps_min_hold(false)));
        }
        self.announce_loss(quorum, callbacks, error)
    }

    pub(super) fn end(&self, mut state: MutexGuard<'_, State>, why: Loss) -> Vec<Callback> {
        debug_assert!(state.end.is_none(), "a lease ends once");
        (state.end, state.turn, state.renewal) = (Some(why), None, None);
        state.watchers.drain(..).for_each(Waker::wake);
        std::mem::take(&mut state.callbacks)
    }

    pub(super) fn announce_release(&self, quorum: &Quorum) {
        quorum
            .host
            .report(Event::Released(&self.claim.target, quorum.host.now().since(self.began)));
    }

    fn announce_loss(&self, quorum: &Quorum, callbacks: Vec<Callback>, error: Error) -> Error {
        quorum.host.report(Event::Lost(&self.claim.target, &error));
        quorum.host.report(Event::Callbacks(callbacks, &error));
        quorum.host.report(Event::Log(Level::Warn, format_args!("{error}")));
        error
    }
}
