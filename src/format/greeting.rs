//! What a server says about itself on a new connection.

use std::time::Duration;

use super::info::Info;
use super::papers::Papers;
use crate::moment::Moment;

/// What a new connection has learned about a server's data.
#[derive(Clone, Debug)]
pub(crate) struct Greeting {
    /// This is `None` if the server denies `INFO`.
    pub(crate) info: Option<Info>,
    pub(crate) papers: Papers,
    /// The papers were asked for at `asked`, and arrived at `heard`.
    pub(crate) asked: Moment,
    pub(crate) heard: Moment,
}

/// What kind of server a connection has reached, which decides whether it can be a node.
#[derive(Clone, Debug)]
pub(crate) struct Role {
    /// This is `standalone`, `cluster` or `sentinel`, if the server says so.
    pub(crate) mode: Option<String>,
    pub(crate) is_replica: bool,
    pub(crate) tells_info: bool,
    pub(crate) has_run_the_script: bool,
    pub(crate) way: Way,
    /// This is how many primaries its cluster has. The server is asked that only if the node comes
    /// from a URL with `?votes=`, and no client has used it yet.
    pub(crate) primaries: Option<usize>,
    /// This has the number of nodes in each list under which clients lock on this server. It is
    /// empty unless the node comes from a URL with `?votes=`.
    pub(crate) list_sizes: Vec<usize>,
}

/// How the client has found a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Direct,
    Sentinel,
    Cluster,
}

/// A reading of a node's clock, which showed `time` at some moment between `asked` and `heard` on
/// ours.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub(crate) asked: Moment,
    pub(crate) time: Duration,
    pub(crate) heard: Moment,
}

impl Greeting {
    pub(crate) fn run_id(&self) -> Option<&str> {
        self.info.as_ref()?.incarnation.run_id.as_deref()
    }

    pub(crate) fn reading(&self) -> Reading {
        Reading { asked: self.asked, time: self.papers.time, heard: self.heard }
    }

    /// Returns whether both greetings come from one server. Copies of one server's data have the
    /// same stamp, so the stamp decides only where there are no run ids to compare.
    pub(crate) fn is_same_server_as(&self, other: &Greeting) -> bool {
        match (self.run_id(), other.run_id(), self.papers.stamp.id()) {
            (Some(ours), Some(theirs), _) => ours == theirs,
            (.., id) => id.is_some() && id == other.papers.stamp.id(),
        }
    }
}
