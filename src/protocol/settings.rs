//! What a client's decisions depend on.

use std::time::Duration;

use super::node::memory::RestartPolicy;
use super::validity::Drift;
use crate::format::holder::Signature;
use crate::format::keys::Keys;

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) keys: Keys,
    pub(crate) signature: Signature,
    pub(crate) connect_timeout: Duration,
    pub(crate) node_timeout: Duration,
    pub(crate) outage_timeout: Duration,
    pub(crate) drift: Drift,
    pub(crate) restart_policy: RestartPolicy,
    pub(crate) quarantine: Duration,
    pub(crate) renewals_at_once: usize,
    /// Whether dropping a guard only posts its release.
    pub(crate) background_release: bool,
}

impl Settings {
    /// The longest that a lane needs for an answer: to find its connection dead, make a new one and ask.
    pub(crate) fn patience(&self) -> Duration {
        self.connect_timeout + 2 * self.node_timeout
    }
}
