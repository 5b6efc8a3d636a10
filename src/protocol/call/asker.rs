//! Waiting for votes within a call's limits.

use crate::format::target::Target;
use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::quorum::{Quorum, STRAGGLERS};
use crate::protocol::time::{Awaited, until};
use crate::protocol::vote::round::{Enough, Round, Votes};
use crate::protocol::vote::tally::Tally;

/// The error of a call that has been cancelled.
pub(crate) type Cancellation<'a> = &'a dyn Fn() -> Option<Error>;

/// Waits for votes, but not past the call's deadline or its cancellation.
pub(crate) struct Asker<'a> {
    pub(crate) quorum: &'a Quorum,
    pub(crate) deadline: Moment,
    pub(crate) cancellation: Cancellation<'a>,
}

impl Asker<'_> {
    /// Probes the nodes, unless a majority is ready. No lease runs meanwhile.
    pub(crate) async fn reach_majority(&self, target: &Target) -> Result<(), Error> {
        let (quorum, now) = (self.quorum, self.quorum.host.now());
        if quorum.is_majority(quorum.ready(now).len()) {
            return Ok(());
        }
        quorum.first_use.begin(now);
        let round = quorum.probe();
        let is_decided: Enough = |tally| tally.reached().is_some();
        let votes = self.wait(&round, is_decided, now + quorum.settings.patience()).await;
        if votes.tally.reached() == Some(true) {
            return Ok(());
        }
        let votes = self.wait(&round, Tally::is_complete, quorum.host.now() + STRAGGLERS).await;
        Err(quorum.unavailable(&format!("cannot lock {target}"), quorum.causes(&votes)))
    }

    pub(crate) async fn wait(&self, round: &Round, enough: Enough, deadline: Moment) -> Votes {
        until(&*self.quorum.host, deadline.min(self.deadline), Awaited::Reply, |waker| {
            round.has(enough, waker) || (self.cancellation)().is_some()
        })
        .await;
        round.votes()
    }
}
