//! Encoding a request for one node. The result depends on when the request is sent, and on what
//! that node was sent before.

use crate::format::operation::{Item, Operation, Park};
use crate::format::remarks::SAME_NOTE;
use crate::moment::{Moment, millis};
use crate::protocol::heal::tombstones;
use crate::protocol::quorum::Quorum;
use crate::protocol::vote::request::{Op, Request};

pub(super) fn item<'a>(
    request: &'a Request,
    quorum: &Quorum,
    node: usize,
    is_subscribed: bool,
    now: Moment,
) -> Item<'a> {
    let (claim, known) = (&*request.claim, &quorum.nodes[node]);
    let left = |until: Moment| millis(until.since(now)).max(1);
    let on_its_clock = |moment: Moment| known.clock.at_least(moment).as_millis() as u64;
    let operation = match request.op {
        Op::Acquire { lease, proposal, sums_shares, park } => {
            // The grant of a parked acquire comes as a wake-up. So it needs a subscription, and
            // there is no way to have replicas confirm it.
            let park = park.filter(|_| is_subscribed && known.min_replicas == 0);
            let park = park.map(|span| Park { span: millis(span), node });
            Operation::Acquire { lease: millis(lease), proposal, sums_shares, park }
        }
        Op::StoreToken { token } => Operation::StoreToken { token },
        Op::Extend { lease, retakes_until, .. } => Operation::Extend {
            lease: millis(lease),
            deadline: retakes_until.map_or(0, on_its_clock),
        },
        Op::Undo if claim.place.as_ref().is_some_and(|place| !place.is_over()) => Operation::Undo,
        Op::Undo => Operation::Release { keep: 0, tombstone: 0, deadline: 0, is_everywhere: false },
        Op::Release { not_before, spreads, is_everywhere } => {
            let keep = not_before.map(|moment| moment.since(now)).unwrap_or_default();
            // A tombstone of a whole lease outlasts any extend's deadline, and any key that a guard
            // string could resume. A key that is kept for `min_hold` always gets a tombstone, which
            // shows that its holder has ended.
            let needs_tombstone = claim.needs_tombstone.get().contains(node)
                || (is_everywhere && tombstones::may_copy(quorum, claim));
            let tombstone = match needs_tombstone {
                true => claim.longest_lease().max(keep),
                false => keep,
            };
            let deadline = not_before.filter(|_| spreads && !keep.is_zero());
            Operation::Release {
                keep: millis(keep),
                tombstone: millis(tombstone),
                deadline: deadline.map_or(0, on_its_clock),
                is_everywhere,
            }
        }
        Op::Revoke { ref reason } => Operation::Revoke { tombstone: 1, frees: false, reason },
        Op::Inspect => Operation::Inspect,
        Op::ReadRuns { is_bounded } => Operation::ReadRuns { is_bounded },
        Op::WriteRuns { ref lines, until } => Operation::WriteRuns { lines, life: left(until) },
        Op::Counters { ref raised, reads } => Operation::Counters { raised, reads },
        Op::Scan { ref cursor, longest_left_out } => {
            Operation::Scan { cursor, longest_left_out: millis(longest_left_out) }
        }
        Op::CopyLock { until } => Operation::CopyLock { left: left(until) },
        Op::CopyTombstone { ref witness, until } => {
            Operation::CopyTombstone { witness, left: left(until) }
        }
        Op::NoteProgress { ref state } => Operation::NoteProgress { state },
    };
    let note = match &request.op {
        Op::Extend { note: Some(text), .. } => Some(&**text),
        _ => claim.has_note().then_some(SAME_NOTE),
    };
    let mode = if request.is_acquire() { claim.target.mode } else { claim.mode() };
    let place =
        claim.place.as_ref().map(|place| (place.waiter.as_str(), place.ticket, is_subscribed));
    Item { operation, id: claim.id, target: &claim.target, mode, value: &claim.value, note, place }
}
