//! A request as one node is to get it. What it says depends on when it is sent, and on what that node was sent before.

use super::clock::NodeClock;
use crate::format::call::{Item, Operation};
use crate::moment::{Moment, millis};
use crate::protocol::vote::request::{Op, Request};

pub(super) fn item<'a>(
    request: &'a Request,
    node: usize,
    clock: &NodeClock,
    is_subscribed: bool,
    now: Moment,
) -> Item<'a> {
    let claim = &*request.claim;
    let on_its_clock = |moment: Moment| clock.at_least(moment).as_millis() as u64;
    let operation = match request.op {
        Op::Acquire { lease, proposal, sums_shares } => {
            Operation::Acquire { lease: millis(lease), proposal, sums_shares }
        }
        Op::Record { token } => Operation::Record { token },
        Op::Extend { lease, retakes_until } => Operation::Extend {
            lease: millis(lease),
            deadline: retakes_until.map_or(0, on_its_clock),
        },
        Op::StepBack if claim.place.as_ref().is_some_and(|place| !place.is_over()) => {
            Operation::StepBack
        }
        Op::StepBack => Operation::Release { keep: 0, tombstone: 0, deadline: 0 },
        Op::Release { not_before, spreads } => {
            let keep = not_before.map(|moment| moment.since(now)).unwrap_or_default();
            // It outlasts any extend's deadline, and the key that a guard string could resume.
            let tombstone =
                claim.doubtful.get().contains(node).then(|| claim.longest_lease().max(keep));
            let deadline = not_before.filter(|_| spreads && !keep.is_zero());
            Operation::Release {
                keep: millis(keep),
                tombstone: tombstone.map_or(0, millis),
                deadline: deadline.map_or(0, on_its_clock),
            }
        }
    };
    let place =
        claim.place.as_ref().map(|place| (place.waiter.as_str(), place.ticket, is_subscribed));
    Item { operation, id: claim.id, target: &claim.target, value: &claim.value, place }
}
