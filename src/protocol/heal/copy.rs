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

/// How often a lock is offered to a node on which another key is in the way, and the pause between.
/// That key is mostly the grant of a contender, which is about to be undone.
const OFFERS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(20);

/// Returns whether the node has taken all of it.
pub(super) async fn page(quorum: &Quorum, node: usize, page: &Page) -> bool {
    let counters = Op::Counters { raised: page.counters.as_str().into(), reads: false };
    let counters = (!page.counters.is_empty()).then(|| (Claim::about_nothing(), counters));
    let requests = page.witnesses.iter().filter_map(|witness| request(quorum, witness));
    let taken =
        join(requests.chain(counters).map(|(claim, op)| offer(quorum, node, claim, op))).await;
    !taken.contains(&false)
}

/// `None` for what no client could have written.
fn request(quorum: &Quorum, witness: &Witness) -> Option<(Arc<Claim>, Op)> {
    let (keys, until) = (&quorum.settings.keys, quorum.host.now() + witness.left);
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

/// Returns whether the node has answered. One that keeps another holder in place of a lock has made
/// that holder's witness last as long, which keeps newcomers out just as well.
async fn offer(quorum: &Quorum, node: usize, claim: Arc<Claim>, op: Op) -> bool {
    for offers in 0..OFFERS {
        pause(&*quorum.host, PAUSE * offers, || quorum.is_closed()).await;
        let tally = ask(quorum, node, &claim, op.clone()).await.tally;
        if !tally.no.contains(node) {
            return tally.yes.contains(node);
        }
    }
    true
}
