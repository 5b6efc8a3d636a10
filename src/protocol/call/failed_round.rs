//! Why a round did not win: the error to report, and what the next round can do better.

use std::time::Duration;

use super::holder::in_the_way;
use super::permits::slots::{self, FreeSlots};
use super::waiting::refusals::Refusals;
use crate::format::fault::NodeErrorKind;
use crate::format::target::Target;
use crate::moment::Moment;
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::round::Votes;

/// A round that did not win.
pub(super) struct FailedRound {
    pub(super) error: Error,
    /// What the refusals said, if the lock is busy.
    pub(super) refusals: Option<Refusals>,
    pub(super) quick_retry: QuickRetry,
}

/// Why another round might win at once, without any holder leaving.
pub(super) enum QuickRetry {
    /// There is no such reason.
    No,
    /// A node failed in this round, as when its connection was closed, and may not fail again.
    AfterNodeFailure,
    /// A node is passing from one list of nodes to another.
    AfterListChange,
    /// Other slots of the semaphore look free.
    OnOtherSlots(FreeSlots),
}

impl From<Error> for Box<FailedRound> {
    fn from(error: Error) -> Box<FailedRound> {
        Box::new(FailedRound { error, refusals: None, quick_retry: QuickRetry::No })
    }
}

impl FailedRound {
    /// Explains the `votes` on an acquire that began at `start`.
    pub(super) fn new(
        quorum: &Quorum,
        target: &Target,
        lease: Duration,
        start: Moment,
        votes: &Votes,
    ) -> FailedRound {
        if let Some((node, fault)) = votes.objection() {
            let what = format!("cannot lock {target} on {}: {fault}", quorum.nodes[*node].name);
            let error = if fault.is_lasting() {
                Error::config(what)
            } else {
                Error::unavailable(what, Vec::new(), false)
            };
            return FailedRound { error, refusals: None, quick_retry: QuickRetry::AfterListChange };
        }
        let (error, refusals) = if votes.tally.is_refused_so_far() && !votes.refusals.is_empty() {
            refused(quorum, target, votes)
        } else if quorum.host.now() >= quorum.settings.drift.valid_until(start, lease) {
            let what =
                format!("cannot lock {target}: the nodes took longer than its lease of {lease:?}");
            (Error::unavailable(what, quorum.causes(votes), false), None)
        } else {
            (quorum.unavailable(&format!("cannot lock {target}"), quorum.causes(votes)), None)
        };
        let was_disconnected =
            votes.faults.iter().any(|(_, fault)| fault.kind == NodeErrorKind::Disconnected);
        let quick_retry = if was_disconnected && votes.tally.can_spare(votes.tally.no) {
            QuickRetry::AfterNodeFailure
        } else if refusals.is_some()
            && let Some(free) = FreeSlots::of(target.mode, votes)
        {
            QuickRetry::OnOtherSlots(free)
        } else {
            QuickRetry::No
        };
        FailedRound { error, refusals, quick_retry }
    }
}

/// Makes the error for an acquire that was refused. The refusals come with it, unless waiting
/// cannot help.
fn refused(quorum: &Quorum, target: &Target, votes: &Votes) -> (Error, Option<Refusals>) {
    if let Err(error) = slots::check_size(target, votes) {
        return (error, None);
    }
    let causes = quorum.node_errors(votes.faults.iter().cloned());
    (Error::busy(target.to_string(), in_the_way(votes), causes), Some(Refusals::of(votes)))
}
