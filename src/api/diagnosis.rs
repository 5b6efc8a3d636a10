//! Finding out whether each node works, by trying a real lock on it.

use std::sync::Mutex;
use std::time::Duration;

use uuid::Uuid;

use super::client::Client;
use super::guard::LockGuard;
use super::retry::RetryPolicy;
use crate::format::fault::{Fault, NodeError, NodeErrorKind};
use crate::format::keys::Keys;
use crate::protocol::error::Error;
use crate::protocol::settings::RestartPolicy;
use crate::runtime::scoped::at_once;
use crate::runtime::trial::{self, TrialMarks};
use crate::sync::lock;
use crate::transport::inspect::report::NodeReport;

impl Client {
    /// Reports on each node as [`examine`](Client::examine) does, and also tries a real lock on it.
    /// The trial acquires, renews, waits for and releases that lock. A node's report has an error
    /// if and only if the node cannot do all of that.
    ///
    /// The trial's lock and counters are helper keys under the client's prefix, so they touch no
    /// real lock. They are deleted afterwards.
    pub fn diagnose(&self) -> Vec<NodeReport> {
        let reports = self.examine();
        let tried = at_once(reports.len(), |node| {
            // There is nothing to try on a node that is out of reach, a replica or a duplicate.
            Ok(reports[node].latency.map(|_| self.try_node(node)))
        });
        let complete = |(report, tried): (NodeReport, Result<_, Fault>)| {
            let (is_balanced, outcome) = match tried {
                Ok(None) => return report,
                Ok(Some(tried)) => tried,
                Err(fault) => (false, Err(NodeError::new(report.node.as_str().into(), fault))),
            };
            // The report's error stays even if the trial has passed. The trial uses fencing
            // counters of its own, so it would not notice that the real ones are damaged.
            let error = outcome.err().or(report.error);
            NodeReport { is_balanced, passed_trial: error.is_none(), error, ..report }
        };
        reports.into_iter().zip(tried).map(complete).collect()
    }

    /// Runs the trial on one node. Returns whether its address leads to several servers, and how
    /// the trial went.
    fn try_node(&self, node: usize) -> (bool, Result<(), NodeError>) {
        let engine = &self.0.running.engine;
        let keys = engine.quorum.nodes[node].keys.for_trial(Uuid::new_v4());
        let marks = TrialMarks::leave(engine, node, &keys);
        let name = || engine.endpoints[node].name.clone();
        // If the address sometimes leads to a replica, a trial would prove nothing. Its result
        // would depend on which server the load balancer picks.
        if marks.met_a_replica {
            let cause =
                "is a replica on some connections: its address must lead to the primary alone";
            let fault = Fault::new(NodeErrorKind::Replica, cause);
            return (marks.servers > 1, Err(NodeError::new(name(), fault)));
        }
        let node_error = |error: Error| match error.node_errors().first() {
            Some(node_error) => node_error.clone(),
            None => {
                let cause = format!("a trial failed: {error}");
                NodeError::new(name(), Fault::new(NodeErrorKind::Unsuitable, cause))
            }
        };
        (marks.servers > 1, self.try_lock_on(node, keys).map_err(node_error))
    }

    fn try_lock_on(&self, node: usize, keys: Keys) -> Result<(), Error> {
        let engine = &self.0.running.engine;
        let settings = &engine.quorum.settings;
        // The restart policy is off, because the trial's keys are new and would look like lost
        // data. The report already says whether the node is really in quarantine.
        let client = Client::builder([""; 0])
            .restart_policy(RestartPolicy::Off)
            .connect_timeout(settings.connect_timeout)
            .node_timeout(settings.node_timeout)
            .outage_timeout(Duration::ZERO)
            .start(keys, vec![engine.endpoints[node].clone()])?;
        let lease = trial::lease(settings);
        let mutex = client.mutex("trial").lease(lease);
        mutex.try_lock()?.release()?;
        let holder = mutex.try_lock()?;
        holder.extend(lease)?;
        let policy = ReleaseOnceQueued(Mutex::new(Some(holder)));
        mutex.retry(policy).try_lock_for(lease / 2)?.release()
    }
}

/// A retry policy that releases the trial's holder once the waiter has taken a place in the queue
/// and has been refused again. That makes the trial test the commands for waiting too.
struct ReleaseOnceQueued(Mutex<Option<LockGuard>>);

impl RetryPolicy for ReleaseOnceQueued {
    fn pause(&self, failures: u32, _: Duration) -> Option<Duration> {
        let holder = lock(&self.0).take_if(|_| failures > 1);
        if let Some(holder) = holder {
            holder.release().ok()?;
        }
        Some(Duration::from_millis(1))
    }
}
