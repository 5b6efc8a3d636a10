//! Ending a wait early, at a call's deadline or when the call is cancelled.

use std::task::Waker;

use super::error::Error;
use super::quorum::Quorum;
use super::time::{Time, until};
use super::vote::round::{Enough, Round, Votes};
use crate::moment::Moment;

/// Gives the call's error once it has been cancelled, and `None` until then.
pub(crate) type Cancellation<'a> = &'a dyn Fn() -> Option<Error>;

/// The two things that end any wait of a call: its deadline and its cancellation.
#[derive(Clone, Copy)]
pub(crate) struct Cutoff<'a> {
    time: &'a dyn Time,
    pub(crate) deadline: Moment,
    cancellation: Cancellation<'a>,
}

impl<'a> Cutoff<'a> {
    pub(crate) fn new(
        quorum: &'a Quorum,
        deadline: Moment,
        cancellation: Cancellation<'a>,
    ) -> Cutoff<'a> {
        Cutoff { time: &*quorum.host, deadline, cancellation }
    }

    /// Waits until `is_ready`, until `deadline`, or until the cutoff.
    pub(crate) async fn until(self, deadline: Moment, mut is_ready: impl FnMut(&Waker) -> bool) {
        until(self.time, deadline.min(self.deadline), |waker| {
            is_ready(waker) || (self.cancellation)().is_some()
        })
        .await;
    }

    /// Returns the votes once they are `enough`, or as they are at `deadline` or the cutoff.
    pub(crate) async fn votes(self, round: &Round, enough: Enough, deadline: Moment) -> Votes {
        self.until(deadline, |waker| round.has(enough, waker)).await;
        round.votes()
    }
}
