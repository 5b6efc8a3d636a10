//! What a client's decisions depend on.

use std::time::Duration;

use super::validity::Drift;
use crate::format::holder::Signature;
use crate::format::keys::Keys;

/// The settings of one client, after the builder has checked them.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) keys: Keys,
    /// What this process writes of itself into its keys and its places in the queue.
    pub(crate) signature: Signature,
    pub(crate) connect_timeout: Duration,
    pub(crate) node_timeout: Duration,
    pub(crate) outage_timeout: Duration,
    pub(crate) drift: Drift,
    pub(crate) restart_policy: RestartPolicy,
    pub(crate) quarantine: Duration,
    pub(crate) renewals_at_once: usize,
    /// Whether dropping a guard posts its release and does not wait for the nodes.
    pub(crate) background_release: bool,
}

impl Settings {
    /// The longest that a lane can need for an answer: it may find its connection dead, make a new
    /// one, and ask again.
    pub(crate) fn longest_answer(&self) -> Duration {
        self.connect_timeout + 2 * self.node_timeout
    }
}

/// What to do about a server that may have forgotten a lock, because it restarted, was flushed, or
/// is a replica that took over.
///
/// Such a server could grant a lock that is still held. So its vote on new locks does not count for
/// a while, which is called its *quarantine*.
/// [`ClientBuilder::quarantine`](crate::ClientBuilder::quarantine) sets how long that lasts. While
/// another node is out of reach, it lasts at least as long as the lease that is asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestartPolicy {
    /// Such a server waits out its quarantine. Those who already hold a lock can keep it meanwhile.
    ///
    /// A server that has no data of ours yet needs no quarantine if its `INFO` shows that it has
    /// been a primary for that long, and has never flushed or evicted a key.
    #[default]
    Standard,
    /// Like `Standard`, but a server that has no data of ours always waits, whatever its `INFO`
    /// says.
    Strict,
    /// There is no quarantine. This is safe only if every server runs with `appendfsync always`,
    /// and is never flushed or replaced.
    Off,
}
