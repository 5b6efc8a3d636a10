//! Keeping newcomers out while too many nodes may have forgotten locks, and waiting for that to end.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use log::Level;

use super::call::asker::{Asker, Cancellation};
use super::error::Error;
use super::heal;
use super::host::Event;
use super::node::age;
use super::node::memory::{Horizon, RestartPolicy};
use super::quorum::{Quorum, STRAGGLERS};
use super::time::{Awaited, pause, until};
use super::vote::set::NodeSet;
use super::vote::tally::Tally;
use crate::format::greeting::Greeting;
use crate::format::papers::{Origin, State};
use crate::format::voucher::Voucher;
use crate::moment::Moment;
use crate::sync::lock;

/// How often a wait looks whether someone has ended the quarantine by `init`.
const LOOK_EVERY: Duration = Duration::from_millis(250);

fn horizon(quorum: &Quorum, lease: Duration) -> Horizon {
    Horizon::of_quarantine(quorum.host.now(), quorum.settings.quarantine, lease)
}

/// The nodes whose vote on a lock with this lease would not count now.
fn suspects(quorum: &Quorum, lease: Duration) -> NodeSet {
    let (horizon, trust) = (horizon(quorum, lease), lock(&quorum.trust));
    let is_suspect =
        |node: &usize| trust.memory(*node).and_then(|it| horizon.wait_for(it)).is_some();
    quorum.everyone().iter().filter(is_suspect).collect()
}

/// Fails if too many nodes are in quarantine for a new lock to be won. An acquire is then not even
/// sent, because its key would be in the way of a holder that is putting its own back.
pub(crate) async fn check(
    asker: &Asker<'_>,
    lease: Duration,
    what: impl Fn() -> String,
) -> Result<(), Error> {
    let (quorum, host) = (asker.quorum, &*asker.quorum.host);
    let is_clear = || {
        let suspects = suspects(quorum, lease);
        suspects.is_empty() || quorum.is_majority((quorum.up() - suspects).len())
    };
    if is_clear() {
        return Ok(());
    }
    let deadline = asker.deadline.min(host.now() + quorum.settings.patience());
    // The lanes read the papers again for a probe, and those that are down try to connect.
    let probe = quorum.probe();
    asker.wait(&probe, |tally| tally.reached().is_some(), deadline).await;
    asker.wait(&probe, Tally::is_complete, host.now() + STRAGGLERS).await;
    // Nodes that only lack the copies from the others get them in a moment.
    until(host, deadline, Awaited::Change, |waker| {
        lock(&quorum.trust).watch(waker);
        is_clear() || !heal::is_holding_up(quorum) || (asker.cancellation)().is_some()
    })
    .await;

    let (suspects, down) =
        (suspects(quorum, lease), quorum.those(|node| node.health.fault().is_some()));
    if suspects.is_empty() || quorum.is_majority((quorum.everyone() - down - suspects).len()) {
        return Ok(());
    }
    let (horizon, trust) = (horizon(quorum, lease), lock(&quorum.trust));
    let cause = |node: usize| {
        let refusal = || trust.entry(node)?.greeting.papers.refusal.clone();
        let fault = quorum.nodes[node].health.fault().or_else(refusal);
        Some((node, fault.or_else(|| horizon.doubt(trust.memory(node)?))?))
    };
    Err(quorum.unavailable(&what(), quorum.node_errors(quorum.everyone().iter().filter_map(cause))))
}

/// Waits until a lock can be won, and as long as the setting at most. It is part of connecting.
pub(crate) async fn wait_out(quorum: &Quorum, cancellation: Cancellation<'_>) {
    let host = &*quorum.host;
    let deadline = host.now() + quorum.settings.quarantine;
    let asker = Asker { quorum, deadline: Moment::NEVER, cancellation };
    while let Err(error) = check(&asker, Duration::ZERO, || "connecting waits".into()).await
        && let Some(left) = error.resumes_in().filter(|_| host.now() < deadline)
        && cancellation().is_none()
    {
        if !quorum.first_use.is_announced.swap(true, Relaxed) {
            host.report(Event::Log(Level::Warn, format_args!("{error}")));
        }
        pause(host, next_look(left), || cancellation().is_some()).await;
    }
}

/// How much quarantine a new client would find on a node. It is for a look that writes nothing, so
/// `greeting` must have the server's whole `INFO`, and `voucher` what that client would be given.
pub(crate) fn foresee(
    quorum: &Quorum,
    greeting: &Greeting,
    voucher: Option<&Voucher>,
) -> Option<Duration> {
    let (settings, papers, wall) = (&quorum.settings, &greeting.papers, quorum.host.wall());
    let info = greeting.info.as_ref();
    let server = info.map(|info| info.incarnation.clone()).unwrap_or_default();
    let known = papers.origin();
    let is_same_server = known.as_ref().is_none_or(|it| !server.has_succeeded(&it.incarnation));
    if settings.restart_policy == RestartPolicy::Off
        || (is_same_server && papers.state() == State::New)
        || voucher.is_some_and(|voucher| voucher.holds(info))
    {
        return None;
    }
    let first = Origin { incarnation: server, met: papers.time, wall, settled: None };
    let origin = known.filter(|_| is_same_server).unwrap_or(first);
    let (head_start, _) = age::head_start(settings.restart_policy, greeting, &origin, info);
    let forgot = age::met(greeting, &origin, wall) - head_start;
    Some((forgot + settings.quarantine).since(quorum.host.now())).filter(|left| !left.is_zero())
}

/// How long to pause before the next look at a quarantine that has so much `left`.
pub(crate) fn next_look(left: Duration) -> Duration {
    left.clamp(LOOK_EVERY / 25, LOOK_EVERY)
}
