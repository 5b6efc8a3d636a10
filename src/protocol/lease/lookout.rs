//! Looking at the nodes while guards are held, so that one which has lost its data gets them back
//! before its quarantine is over. Renewals do that for short leases, but a long one renews too seldom.

use std::time::Duration;

use crate::moment::Moment;
use crate::protocol::node::memory::RestartPolicy;
use crate::protocol::quorum::Quorum;
use crate::sync::lock;

/// Looks are never closer together than this, however short the quarantine.
const LEAST_PAUSE: Duration = Duration::from_millis(50);

/// The longest that a client with guards goes without a look.
pub(super) fn period(quorum: &Quorum) -> Duration {
    let settings = &quorum.settings;
    match settings.restart_policy == RestartPolicy::Off || settings.quarantine.is_zero() {
        true => Duration::MAX,
        false => (settings.quarantine / 3).max(LEAST_PAUSE),
    }
}

/// Looks if it is time, for a guard that last asked the nodes at `asked`. Returns when it is time again.
pub(super) fn look(quorum: &Quorum, asked: Moment, now: Moment) -> Moment {
    let mut last = lock(&quorum.last_look);
    let due = last.map_or(asked, |last| last.max(asked)) + period(quorum);
    if now < due {
        return due;
    }
    *last = Some(now);
    quorum.probe();
    now + period(quorum)
}
