//! Giving a node what is on one page of another node's hash.

use std::sync::Arc;
use std::time::Duration;

use super::asking::ask;
use crate::format::page::{Page, Witness, Witnessed};
use crate::format::runs::Runs;
use crate::format::target::{Mode, Target};
use crate::protocol::quorum::Quorum;
use crate::protocol::time::{join, pause};
use crate::protocol::vote::claim::Claim;
use crate::protocol::vote::request::Op;

/// A lock is offered this many times to a node on which another key is in the way. Either key may
/// be only the grant of a contender, which is about to be undone.
const OFFERS: u32 = 6;
/// The pause before each offer is this much longer than the one before.
const PAUSE: Duration = Duration::from_millis(40);

/// Which of the two nodes has failed, so that the copying is not complete.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CopyError {
    Source,
    Destination,
}

/// Gives the node `destination` a page that was read from `source`.
pub(super) async fn page(
    quorum: &Quorum,
    source: usize,
    destination: usize,
    page: &Page,
) -> Result<(), CopyError> {
    let counters = Op::Counters { raised: page.counters.as_str().into(), reads: false };
    let counters = (!page.counters.is_empty()).then(|| (Claim::about_nothing(), counters));
    let requests = page.witnesses.iter().filter_map(|witness| request(quorum, source, witness));
    let give = async |(claim, op)| match op {
        Op::CopyLock { .. } => offer_lock(quorum, source, destination, &claim, op).await,
        op => {
            let tally = ask(quorum, destination, &claim, op).await.tally;
            if tally.yes.contains(destination) { Ok(()) } else { Err(CopyError::Destination) }
        }
    };
    join(requests.chain(counters).map(give)).await.into_iter().collect()
}

/// Returns the request that copies what `witness` shows, or `None` if no client could have written
/// that.
fn request(quorum: &Quorum, source: usize, witness: &Witness) -> Option<(Arc<Claim>, Op)> {
    let (keys, until) = (&quorum.nodes[source].keys, quorum.host.now() + witness.left);
    Some(match &witness.of {
        Witnessed::Lock(mode, holder) => {
            let target = Arc::new(Target::one(keys.lock_at(&witness.key)?, *mode));
            let claim = Claim::new(holder.id, target, holder.text.clone(), None);
            (Arc::new(claim), Op::CopyLock { until })
        }
        Witnessed::Tombstone(text) => {
            let nothing = Arc::clone(&Claim::about_nothing().target);
            let claim = Claim::new(keys.tombstone_at(&witness.key)?, nothing, String::new(), None);
            (Arc::new(claim), Op::CopyTombstone { witness: text.as_str().into(), until })
        }
        Witnessed::Record(text) => {
            let target = Arc::new(Target::one(keys.runs_at(&witness.key)?, Mode::Exclusive));
            (
                Claim::about(target),
                Op::WriteRuns { lines: Runs::parse(text)?.write().into(), until },
            )
        }
    })
}

/// Copies a lock, but only if its source still has it, because the copy of a lock that was released
/// would stay for its whole lease.
///
/// It succeeds even if another holder stays in the way. If that is an exclusive holder of ours, the
/// node has made its witness last as long as the copy would, which keeps newcomers out just as well.
async fn offer_lock(
    quorum: &Quorum,
    source: usize,
    destination: usize,
    claim: &Arc<Claim>,
    op: Op,
) -> Result<(), CopyError> {
    for offers in 1..=OFFERS {
        pause(&*quorum.host, PAUSE * offers, || quorum.is_closed()).await;
        // No counter is below a token of 0, so this changes nothing, and only asks whether the key
        // is there.
        let there = ask(quorum, source, claim, Op::StoreToken { token: 0 }).await.tally;
        if there.no.contains(source) {
            break;
        } else if !there.yes.contains(source) {
            return Err(CopyError::Source);
        }
        let here = ask(quorum, destination, claim, op.clone()).await.tally;
        if here.yes.contains(destination) {
            break;
        } else if !here.no.contains(destination) {
            return Err(CopyError::Destination);
        }
    }
    Ok(())
}
