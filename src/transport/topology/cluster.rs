//! Reads what one member of a Redis Cluster says about the whole cluster.

use redis::{Cmd, cmd};

use crate::text::printable;

/// The Redis Cluster that a node is part of, in a [`NodeReport`](crate::NodeReport).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClusterReport {
    /// The member that has the node's keys, as `host:port`, or by its id if it does not tell that.
    pub primary: String,
    /// How many primaries serve slots.
    pub primaries: Option<usize>,
    /// Its `cluster-require-full-coverage` setting. If this is on, the whole cluster stops while
    /// one primary is missing.
    pub requires_full_coverage: Option<bool>,
    /// Whether the node is one of the cluster's `?votes=`. If not, the whole cluster is one node.
    pub is_vote: bool,
}

/// The reply to `CLUSTER NODES`, which has a line for each member: its id, its address, its flags,
/// five more fields, and its slots.
pub(crate) struct ClusterMembers(pub(crate) String);

impl ClusterMembers {
    pub(crate) fn ask() -> Cmd {
        cmd("CLUSTER").arg("NODES").take()
    }

    /// Counts the primaries that serve slots. One that has failed counts until a replica takes
    /// over.
    pub(crate) fn primaries(&self) -> usize {
        self.with_flag("master").filter(|fields| fields.len() > 8).count()
    }

    /// Returns the address of the member that gave this reply.
    pub(crate) fn own_address(&self) -> Option<String> {
        Some(printable(self.with_flag("myself").next()?[1].split('@').next()?))
    }

    fn with_flag(&self, flag: &str) -> impl Iterator<Item = Vec<&str>> {
        let members = self.0.lines().map(|line| Vec::from_iter(line.split(' ')));
        members.filter(move |fields| {
            fields.get(2).is_some_and(|it| it.split(',').any(|it| it == flag))
        })
    }
}
