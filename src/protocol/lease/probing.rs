//! Probing the nodes while guards are held, so that one which has lost its data gets the keys back
//! before its quarantine is over. Renewals see to that for short leases, but a long one renews too
//! seldom.

use std::time::Duration;

use crate::moment::Moment;
use crate::protocol::quorum::Quorum;
use crate::protocol::settings::RestartPolicy;
use crate::sync::lock;

/// Probes are never closer together than this, however short the quarantine.
const LEAST_PAUSE: Duration = Duration::from_millis(50);

/// The longest that a client with guards goes without a probe.
pub(super) fn period(quorum: &Quorum) -> Duration {
    let settings = &quorum.settings;
    match settings.restart_policy == RestartPolicy::Off || settings.quarantine.is_zero() {
        true => Duration::MAX,
        false => (settings.quarantine / 3).max(LEAST_PAUSE),
    }
}

/// Probes the nodes if a whole period has passed since the client's last probe, and since this
/// guard last `asked` them for its key. Returns when the next probe is due.
pub(super) fn probe_if_due(quorum: &Quorum, asked: Moment, now: Moment) -> Moment {
    let mut last = lock(&quorum.last_probe);
    let due = last.map_or(asked, |last| last.max(asked)) + period(quorum);
    if now < due {
        return due;
    }
    *last = Some(now);
    quorum.probe();
    now + period(quorum)
}
