//! Keeping newcomers out while too many nodes may have forgotten locks, and waiting for that to end.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use log::Level;

use super::cutoff::{Cancellation, Cutoff};
use super::error::Error;
use super::heal;
use super::host::Event;
use super::node::trust::age;
use super::node::trust::data::QuarantineRule;
use super::quorum::{Quorum, STRAGGLERS};
use super::settings::RestartPolicy;
use super::time::pause;
use super::vote::set::NodeSet;
use super::vote::tally::Tally;
use crate::format::greeting::Greeting;
use crate::format::papers::{FillState, Origin};
use crate::format::voucher::Voucher;
use crate::moment::Moment;
use crate::sync::lock;

/// A call that waits out a quarantine checks this often whether someone has ended it by `init`.
const CHECK_EVERY: Duration = Duration::from_millis(250);

fn rule(quorum: &Quorum, lease: Duration) -> QuarantineRule {
    QuarantineRule::new(quorum.host.now(), quorum.settings.quarantine, lease)
}

/// Returns the nodes whose vote on a lock with this lease would not count now.
pub(super) fn quarantined(quorum: &Quorum, lease: Duration) -> NodeSet {
    let (rule, trust) = (rule(quorum, lease), lock(&quorum.trust));
    let is_quarantined =
        |node: &usize| trust.data(*node).and_then(|it| rule.time_left(it)).is_some();
    quorum.everyone().iter().filter(is_quarantined).collect()
}

/// Fails if too many nodes are in quarantine for a new lock to be won. An acquire is then not even
/// sent, because its key would be in the way of a holder that is putting its own back.
pub(crate) async fn check(
    quorum: &Quorum,
    cutoff: Cutoff<'_>,
    lease: Duration,
    what: impl Fn() -> String,
) -> Result<(), Error> {
    let host = &*quorum.host;
    let is_clear = || {
        let quarantined = quarantined(quorum, lease);
        quarantined.is_empty() || quorum.is_majority((quorum.up() - quarantined).len())
    };
    if is_clear() {
        return Ok(());
    }
    let deadline = cutoff.deadline.min(host.now() + quorum.settings.longest_answer());
    // A probe has each lane read its node's papers again, or try to connect if the node is down.
    let probe = quorum.probe();
    cutoff.votes(&probe, Tally::is_majority_known, deadline).await;
    cutoff.votes(&probe, Tally::is_complete, host.now() + STRAGGLERS).await;
    // A node that only waits for healing will count in a moment, so that is worth waiting for.
    cutoff
        .until(deadline, |waker| {
            lock(&quorum.trust).watch(waker);
            is_clear() || !heal::is_holding_up(quorum)
        })
        .await;

    let (quarantined, down) =
        (quarantined(quorum, lease), quorum.those(|node| node.health.fault().is_some()));
    if quarantined.is_empty() || quorum.is_majority((quorum.everyone() - down - quarantined).len())
    {
        return Ok(());
    }
    let (rule, trust) = (rule(quorum, lease), lock(&quorum.trust));
    let cause = |node: usize| {
        let fault = quorum.nodes[node].health.fault().or_else(|| trust.write_error(node));
        Some((node, fault.or_else(|| rule.fault(trust.data(node)?))?))
    };
    Err(quorum.unavailable(&what(), quorum.node_errors(quorum.everyone().iter().filter_map(cause))))
}

/// Waits until enough nodes are out of quarantine for a lock to be won, but no longer than one
/// whole quarantine. A client does this as part of connecting.
pub(crate) async fn wait_out(quorum: &Quorum, cancellation: Cancellation<'_>) {
    let host = &*quorum.host;
    let deadline = host.now() + quorum.settings.quarantine;
    let cutoff = Cutoff::new(quorum, Moment::NEVER, cancellation);
    while let Err(error) = check(quorum, cutoff, Duration::ZERO, || "connecting waits".into()).await
        && let Some(left) = error.resumes_in().filter(|_| host.now() < deadline)
        && cancellation().is_none()
    {
        if !quorum.first_use.is_announced.swap(true, Relaxed) {
            host.report(Event::Log(Level::Warn, format_args!("{error}")));
        }
        pause(host, next_check(left), || cancellation().is_some()).await;
    }
}

/// Works out how much of a node's quarantine a new client would find left, without writing anything
/// to the node. `greeting` must have the server's whole `INFO`, and `voucher` must be the one that
/// such a client would find.
pub(crate) fn foresee(
    quorum: &Quorum,
    greeting: &Greeting,
    voucher: Option<&Voucher>,
) -> Option<Duration> {
    let (settings, papers, wall) = (&quorum.settings, &greeting.papers, quorum.host.wall());
    let info = greeting.info.as_ref();
    let server = info.map(|info| info.incarnation.clone()).unwrap_or_default();
    let known = papers.origin();
    let is_same_server = known.as_ref().is_none_or(|it| !server.has_replaced(&it.incarnation));
    if settings.restart_policy == RestartPolicy::Off
        || (is_same_server && papers.state() == FillState::New)
        || voucher.is_some_and(|voucher| voucher.holds(info))
    {
        return None;
    }
    let first = Origin {
        incarnation: server,
        met: papers.time,
        wall,
        settled: None,
        head_start: Duration::ZERO,
    };
    let origin = known.filter(|_| is_same_server).unwrap_or(first);
    let (head_start, _) = age::head_start(settings.restart_policy, greeting, &origin, info);
    let forgot = age::met(greeting, &origin, wall) - head_start;
    Some((forgot + settings.quarantine).since(quorum.host.now())).filter(|left| !left.is_zero())
}

/// Says how long to pause before checking again on a quarantine that has this much time `left`.
pub(crate) fn next_check(left: Duration) -> Duration {
    left.clamp(CHECK_EVERY / 25, CHECK_EVERY)
}
