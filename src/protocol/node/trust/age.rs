//! How long ago a node may have forgotten locks, judged from its papers and its `INFO`.
//!
//! Say a server restarts at 12:00:00, and a client first meets it at 12:00:10. The client writes a
//! stamp and an origin, dated by the server's clock and by its own. At 12:00:15 both clocks say
//! that this was 5 s ago, and `INFO` adds a head start of 10 s, so the node forgot 15 s ago. If the
//! server's clock has meanwhile been stepped an hour ahead, the client's still says 5 s, and the
//! shorter span counts. The head start is the difference of two old readings, so no step changes it.

use std::time::Duration;

use super::data::DataLoss;
use crate::format::greeting::Greeting;
use crate::format::info::Info;
use crate::format::papers::Origin;
use crate::moment::Moment;
use crate::protocol::settings::RestartPolicy;

/// Lists of nodes are compared with this margin, so that clocks which are wrong by less never make
/// two lists seem to conflict, even if all of them are wrong at once.
pub(super) const CLOCK_ERROR: Duration = Duration::from_secs(5);
/// An origin that is further in the future than this shows that the node's clock was set back.
const SET_BACK: Duration = Duration::from_secs(1);
/// While the clocks agree, an origin is not settled sooner than this. Otherwise a client with a
/// short quarantine would leave those with the default to rely on the node's clock alone.
const LEAST_SETTLING: Duration = Duration::from_secs(30);

/// Returns the latest moment at which a client can have first met the node's data. `wall` is our
/// wall clock at `greeting.heard`.
pub(crate) fn met(greeting: &Greeting, origin: &Origin, wall: Duration) -> Moment {
    match origin.settled {
        Some(since) => greeting.heard - greeting.papers.time.saturating_sub(since),
        None => met_by_both_clocks(greeting, origin, wall),
    }
}

/// This is like `met`, but is for comparing lists of nodes, and heeds both clocks even after the
/// quarantine. If the origin lies in our future, our wall clock cannot be compared with that of the
/// origin's writer, so only the node's clock is used.
pub(super) fn met_for_lists(greeting: &Greeting, origin: &Origin, wall: Duration) -> Moment {
    let is_comparable = origin.wall <= wall + CLOCK_ERROR;
    met_by_both_clocks(greeting, origin, if is_comparable { wall } else { Duration::MAX })
}

fn met_by_both_clocks(greeting: &Greeting, origin: &Origin, wall: Duration) -> Moment {
    let by_node = greeting.papers.time.saturating_sub(origin.met);
    greeting.heard - by_node.min(wall.saturating_sub(origin.wall))
}

/// Returns the node's head start, and how it may have lost data before that. The head start is how
/// long it had certainly forgotten nothing when it was first met. `info` must have been read after
/// the stamp, or a flush in between would not show.
pub(crate) fn head_start(
    policy: RestartPolicy,
    greeting: &Greeting,
    origin: &Origin,
    info: Option<&Info>,
) -> (Duration, DataLoss) {
    let stamped = origin.met.saturating_sub(greeting.papers.stamp.written().unwrap_or(origin.met));
    let Some(info) = info.filter(|info| info.incarnation.run_id.is_some()) else {
        return (stamped, DataLoss::Unknown);
    };
    // A server does not say when it stopped being a replica.
    if info.incarnation.followed.is_some() || origin.incarnation.followed.is_some() {
        return (Duration::ZERO, DataLoss::TookOver);
    }
    let running = origin.met.saturating_sub(info.started.unwrap_or(origin.met));
    if running <= stamped || (info.is_untouched && policy != RestartPolicy::Strict) {
        (running, DataLoss::Started)
    } else if info.is_untouched {
        (stamped, DataLoss::Unknown)
    } else {
        (stamped, DataLoss::Emptied)
    }
}

/// Returns a new value for `Origin::settled`, if it needs one. That is the time on the node's clock
/// from which the quarantine is counted, with no more regard to any client's clock. `setting` is
/// the length of the quarantine.
///
/// When the node's clock says that the quarantine is over, the first client to see that writes down
/// what its own clock says. So a client whose clock is wrong costs one more quarantine at most.
pub(super) fn correction(
    origin: &Origin,
    node_time: Duration,
    wall: Duration,
    setting: Duration,
    is_filled: bool,
) -> Option<Duration> {
    if origin.settled.unwrap_or(origin.met) > node_time + SET_BACK {
        return Some(node_time);
    } else if origin.settled.is_some() {
        return None;
    }
    let (by_node, by_wall) =
        (node_time.saturating_sub(origin.met), wall.saturating_sub(origin.wall));
    let is_disputed = by_node >= setting && by_wall < setting;
    let is_settled = is_filled && by_node.min(by_wall) >= setting.max(LEAST_SETTLING);
    (is_disputed || is_settled).then(|| node_time.saturating_sub(by_node.min(by_wall)))
}
