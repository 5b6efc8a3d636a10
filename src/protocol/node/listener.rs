//! A node's one subscription, which carries the wake-ups of all the client's waiters.

use std::time::Duration;

use log::Level;

use crate::format::fault::Fault;
use crate::format::wake_up::WakeUp;
use crate::moment::Moment;
use crate::protocol::host::Event;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::until;
use crate::sync::lock;

/// The listener pauses for this long after a subscription has failed.
const AFTER_FAILURE: Duration = Duration::from_millis(250);
/// It pauses for this long if the fault will last until someone changes a setting.
const AFTER_DENIAL: Duration = Duration::from_secs(30);

/// A connection for one node's wake-ups.
pub(crate) trait Subscriber {
    /// Connects and subscribes. Returns the server's `run_id`, if the server tells it.
    async fn subscribe(&mut self, channel: &[u8]) -> Result<Option<String>, Fault>;

    /// Calls `hear` with each message, and now and then with an empty one, until it returns false.
    /// The connection is closed afterwards.
    async fn relay(&mut self, hear: impl FnMut(&[u8]) -> bool) -> Result<(), Fault>;
}

/// Passes wake-ups on until the client closes. It subscribes only while someone waits.
pub(crate) async fn listen(quorum: &Quorum, node: usize, mut subscriber: impl Subscriber) {
    let (host, subscriptions) = (&*quorum.host, &quorum.subscriptions);
    let mut not_before = Moment::ORIGIN;
    loop {
        until(host, not_before, |waker| {
            subscriptions.idle(node, waker);
            quorum.is_closed()
        })
        .await;
        until(host, Moment::NEVER, |waker| {
            subscriptions.idle(node, waker);
            quorum.is_closed() || is_needed(quorum, node)
        })
        .await;
        if quorum.is_closed() {
            return;
        }
        let ended = subscribe(quorum, node, &mut subscriber).await;
        subscriptions.set(node, false, ended.is_err());
        if let Err(fault) = ended {
            let name = &quorum.nodes[node].name;
            host.report(Event::Log(
                Level::Debug,
                format_args!("node {name} sends no wake-ups, so waiters poll: {fault}"),
            ));
            not_before = host.now() + if fault.is_lasting() { AFTER_DENIAL } else { AFTER_FAILURE };
        }
    }
}

fn is_needed(quorum: &Quorum, node: usize) -> bool {
    !quorum.is_closed()
        && quorum.nodes[node].health.is_up()
        && quorum.subscriptions.is_wanted(quorum.host.now())
}

async fn subscribe(
    quorum: &Quorum,
    node: usize,
    subscriber: &mut impl Subscriber,
) -> Result<(), Fault> {
    let (subscriptions, health) = (&quorum.subscriptions, &quorum.nodes[node].health);
    let connections = health.connections();
    let run_id =
        subscriber.subscribe(&quorum.nodes[node].keys.channel(subscriptions.client)).await?;
    // A subscription is of use only on the server that the lane talks to, so it ends when the lane
    // finds that server or its data replaced.
    let era = || lock(&quorum.trust).era_of(node, run_id.as_deref());
    let first = era();
    // A replica has its primary's stamp, so without a `run_id` any new connection may be to another
    // server.
    let may_have_moved = || run_id.is_none() && health.connections() != connections;
    let is_current = || first.is_some() && era() == first && !may_have_moved();
    if is_current() {
        subscriptions.set(node, true, false);
    }
    let hear = |message: &[u8]| {
        let is_current = is_current();
        if let Some((inbox, wake_up)) = subscriptions.addressee(message) {
            // Servers of one cluster, and databases of one server, hear each other's messages.
            if let WakeUp::Granted { id, node: sender, token } = wake_up
                && let Some(round) = inbox.parked_round(id)
                && is_current
                && sender == node
            {
                let data = lock(&quorum.trust).data(node).cloned();
                round.cast_late_grant(node, token, data.as_ref());
            }
            inbox.deliver(wake_up, node, quorum.host.now());
        }
        is_needed(quorum, node) && is_current
    };
    subscriber.relay(hear).await?;
    if is_current() { Ok(()) } else { Err(Fault::moved()) }
}
