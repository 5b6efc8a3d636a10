//! Finding the holder to name in a busy error. That is the one that has a majority, or may have one
//! with the silent nodes. It is not a dead holder whose key is left on a few nodes.
//!
//! Say that a holder has nodes A and B, and that a dead one left its key on C. The refusals of B and C
//! decide the vote, but they do not show which of the two keys is the holder's. Only A can tell.

use std::time::Duration;

use crate::format::holder::{Holder, StoredKey};
use crate::format::target::{Mode, Target};
use crate::moment::Moment;
use crate::protocol::cutoff::{Cancellation, Cutoff};
use crate::protocol::error::{Error, InTheWay};
use crate::protocol::look::{inspect, look};
use crate::protocol::quorum::{Quorum, STRAGGLERS};
use crate::protocol::time::join;
use crate::protocol::vote::round::Votes;
use crate::protocol::vote::tally::Tally;

/// A call that has failed waits at most this long for a majority to say who has the lock.
const LONGEST_INSPECTION: Duration = Duration::from_millis(500);
/// A call for many names asks who holds at most this many of them.
const MOST_NAMES: usize = 16;

/// Says who is in the way, as far as the refusals of an acquire show it.
pub(super) fn in_the_way(votes: &Votes) -> InTheWay {
    let keys: Vec<_> = votes.refusals.iter().filter_map(|refusal| refusal.key.as_ref()).collect();
    let Some((count, key)) = commonest(&keys) else { return InTheWay::Waiters };
    let (majority, silent) =
        (votes.tally.majority(), votes.tally.without_more_votes().failed.len());
    // If nothing else refuses us, the rest of this holder's majority may be on the silent nodes.
    let is_alone = count == votes.refusals.len() && count + silent >= majority;
    if count >= majority || is_alone {
        InTheWay::Holder(Box::new(Holder::of_key(key)))
    } else if !votes.behind.is_empty() && count + silent < majority {
        InTheWay::Waiters
    } else {
        InTheWay::Unknown
    }
}

/// Adds the holder to a busy error that lacks one, by asking the nodes who it is.
pub(super) async fn add_to_error(
    quorum: &Quorum,
    target: &Target,
    cancellation: Cancellation<'_>,
    error: Error,
) -> Error {
    if !error.lacks_its_holder() {
        return error;
    }
    let (host, cutoff) = (&*quorum.host, Cutoff::new(quorum, Moment::NEVER, cancellation));
    let holder_of = async |name| {
        let round = quorum.round_without_quarantine();
        inspect(quorum, name, &round);
        let votes =
            cutoff.votes(&round, Tally::is_majority_known, host.now() + LONGEST_INSPECTION).await;
        if let Some(holder) = with_a_majority(&votes) {
            return Some(holder);
        }
        with_a_majority(&cutoff.votes(&round, Tally::is_complete, host.now() + STRAGGLERS).await)
    };
    let holders = join(target.names.iter().take(MOST_NAMES).map(holder_of)).await;
    match holders.into_iter().flatten().next() {
        Some(holder) => error.with_holder(holder),
        None => error,
    }
}

/// Turns the error of a call that a quarantine has stopped into "busy", if the nodes show a holder.
/// A node in quarantine may have forgotten a lock, but it does not make one up.
pub(super) async fn busy_despite_quarantine(
    quorum: &Quorum,
    target: &Target,
    error: Error,
) -> Error {
    if error.resumes_in().is_some()
        && let Some(holder) = holder_in_the_way(quorum, target).await
    {
        return Error::busy(target.to_string(), InTheWay::Holder(Box::new(holder)), Vec::new());
    }
    error
}

/// Finds a holder of the target's first name with whom we could not share it.
async fn holder_in_the_way(quorum: &Quorum, target: &Target) -> Option<Holder> {
    let status = look(quorum, target.names.first()?).await.ok()?;
    let holders = status.holders();
    let has_room = match target.mode {
        Mode::Exclusive => false,
        Mode::Read => true,
        Mode::Permit(permits) => holders.len() < permits.into(),
    };
    holders.iter().find(|holder| !has_room || holder.mode() != target.mode).cloned()
}

/// Returns the holder whose key a majority has shown in answer to `Op::Inspect`.
fn with_a_majority(votes: &Votes) -> Option<Holder> {
    let keys: Vec<_> = votes.seen.iter().filter_map(|(_, seen)| seen.key.as_ref()).collect();
    let (count, key) = commonest(&keys)?;
    (count >= votes.tally.majority()).then(|| Holder::of_key(key))
}

/// Returns how many nodes have the key that most of them have, and that key.
fn commonest<'a>(keys: &[&'a StoredKey]) -> Option<(usize, &'a StoredKey)> {
    let count = |key: &StoredKey| keys.iter().filter(|other| other.value == key.value).count();
    keys.iter().map(|key| (count(key), *key)).max_by_key(|(count, _)| *count)
}
