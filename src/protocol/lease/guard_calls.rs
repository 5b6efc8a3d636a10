//! What a holder can do with its lease besides renewing and releasing it: wait for its loss, extend
//! or verify it, give it a note, and downgrade it.

use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::extend::Extension;
use super::held::Lease;
use crate::format::remarks::Note;
use crate::format::target::Mode;
use crate::moment::{Moment, millis};
use crate::protocol::error::Error;
use crate::protocol::host::{Callback, Event};
use crate::protocol::quorum::Quorum;
use crate::protocol::time::{Time, until};
use crate::protocol::validity::check_span;
use crate::sync::lock;

/// `extend` first allows this long for its own round trip, and more if that was too little.
const ROUND_TRIP: Duration = Duration::from_millis(20);

impl Lease {
    /// Waits until the lock is no longer held, or until `deadline`. Returns whether it is no longer
    /// held.
    pub(crate) async fn wait_lost(&self, time: &dyn Time, deadline: Moment) -> bool {
        let ours = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        lock(&self.state).wakers.push(ours.clone());
        while let Ok(valid_until) = self.valid_until(time)
            && time.now() < deadline
        {
            let has_ended = |_: &Waker| lock(&self.state).end.is_some();
            until(time, deadline.min(valid_until), has_ended).await;
        }
        lock(&self.state).wakers.retain(|waker| !waker.will_wake(&ours));
        self.valid_until(time).is_err()
    }

    /// Has `callback` run when the lock is lost, or at once if the lease has ended already.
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
            self.apply(quorum, self.post_extend(quorum, length, valid_until).wait(quorum).await)?;
            if self.valid_until(host)?.since(host.now()) >= span {
                return Ok(());
            }
            round_trip = 2 * round_trip.max(host.now().since(start));
        }
    }

    /// Asks the servers whether the lock is held.
    pub(crate) async fn verify(&self, quorum: &Quorum) -> Result<(), Error> {
        let valid_until = self.valid_until(&*quorum.host)?;
        self.apply(quorum, self.post_verify(quorum, valid_until).wait(quorum).await)
    }

    /// Has every extend from now on write this note.
    pub(crate) fn set_note(&self, program: &str, text: &str) {
        let mut state = lock(&self.state);
        let version = state.note.as_ref().map_or(1, |note| note.version + 1);
        let (program, text) = (program.into(), text.into());
        state.note = Some(Box::new(Note { token: self.token, version, program, text }));
        self.claim.add_note();
    }

    /// Writes a first note, and does not wait. The acquire could not write it, because a note
    /// contains the fencing token, which is certain only after the win.
    pub(crate) fn post_note(&self, quorum: &Quorum, program: &str) {
        self.set_note(program, "");
        if let Ok(valid_until) = self.valid_until(&*quorum.host) {
            self.post_verify(quorum, valid_until);
        }
    }

    /// Makes a writer a reader. A node that misses this learns it from any later request.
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

    /// Posts an extend that adds no time. It still checks the key, spreads it, and writes the note.
    pub(super) fn post_verify(&self, quorum: &Quorum, valid_until: Moment) -> Extension {
        let left = millis(valid_until.since(quorum.host.now())).max(1);
        self.post_extend(quorum, Duration::from_millis(left), valid_until)
    }
}
