//! Whom a busy error names: the holder that has a majority, and never a dead holder's leftover.
//!
//! Say that a holder has nodes A and B, and that a dead one left its key on C. The refusals of B and C
//! decide the vote, but they do not show which of the two keys is the holder's. Only A can tell.

use std::time::Duration;

use super::asker::Asker;
use crate::format::holder::{Holder, Occupant};
use crate::format::target::Target;
use crate::moment::Moment;
use crate::protocol::error::{Error, InTheWay};
use crate::protocol::look::inspect;
use crate::protocol::quorum::STRAGGLERS;
use crate::protocol::time::join;
use crate::protocol::vote::round::Votes;
use crate::protocol::vote::tally::Tally;

/// The longest that a call which has failed waits for a majority to say who has the lock.
const LONGEST_LOOK: Duration = Duration::from_millis(500);
/// How many of a call's names it asks about.
const MOST_NAMES: usize = 16;

/// What the refusals of an acquire show.
pub(super) fn in_the_way(votes: &Votes) -> InTheWay {
    let keys: Vec<_> = votes.refusals.iter().filter_map(|refusal| refusal.key.as_ref()).collect();
    let Some((count, key)) = commonest(&keys) else { return InTheWay::Waiters };
    let (majority, silent) = (votes.tally.majority(), votes.tally.closed().failed.len());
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

/// The error of a call that gives up. If its last vote left the holder unknown, it asks the nodes.
pub(super) async fn name(asker: &Asker<'_>, target: &Target, error: Error) -> Error {
    if !error.lacks_its_holder() {
        return error;
    }
    let (quorum, host) = (asker.quorum, &*asker.quorum.host);
    let holder_of = async |name| {
        let round = quorum.round_since(Moment::NEVER);
        inspect(quorum, name, &round);
        let votes =
            asker.wait(&round, |tally| tally.reached().is_some(), host.now() + LONGEST_LOOK);
        if let Some(holder) = with_a_majority(&votes.await) {
            return Some(holder);
        }
        with_a_majority(&asker.wait(&round, Tally::is_complete, host.now() + STRAGGLERS).await)
    };
    let holders = join(target.names.iter().take(MOST_NAMES).map(holder_of)).await;
    match holders.into_iter().flatten().next() {
        Some(holder) => error.with_holder(holder),
        None => error,
    }
}

fn with_a_majority(votes: &Votes) -> Option<Holder> {
    let keys: Vec<_> = votes.seen.iter().filter_map(|(_, seen)| seen.key.as_ref()).collect();
    let (count, key) = commonest(&keys)?;
    (count >= votes.tally.majority()).then(|| Holder::of_key(key))
}

/// The key that most nodes have, and how many have it.
fn commonest<'a>(keys: &[&'a Occupant]) -> Option<(usize, &'a Occupant)> {
    let count = |key: &Occupant| keys.iter().filter(|other| other.value == key.value).count();
    keys.iter().map(|key| (count(key), *key)).max_by_key(|(count, _)| *count)
}
