//! What a server says of itself on a new connection.

use std::time::Duration;

use super::info::Info;
use super::papers::Papers;
use crate::moment::Moment;

#[derive(Clone, Debug)]
pub(crate) struct Greeting {
    /// `None` where `INFO` is denied.
    pub(crate) info: Option<Info>,
    pub(crate) papers: Papers,
    /// When the papers were asked for, and when they came.
    pub(crate) asked: Moment,
    pub(crate) heard: Moment,
}

/// What kind of server it is.
#[derive(Clone, Debug)]
pub(crate) struct Role {
    /// `standalone`, `cluster` or `sentinel`, if it says.
    pub(crate) mode: Option<String>,
    pub(crate) is_replica: bool,
    pub(crate) tells_info: bool,
    pub(crate) has_run_the_script: bool,
    pub(crate) way: Way,
    /// How many primaries its cluster has. That is asked only of a vote that has never been used.
    pub(crate) primaries: Option<usize>,
    /// How many nodes each list has under which clients lock there.
    pub(crate) list_sizes: Vec<usize>,
}

/// How the client has found a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Direct,
    Sentinel,
    Cluster,
}

/// A node's clock, at some moment between two of ours.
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

    /// Whether both come from one server. Copies of one server's data have the same stamp, so the
    /// stamp decides only where nothing else can.
    pub(crate) fn is_twin_of(&self, other: &Greeting) -> bool {
        match (self.run_id(), other.run_id(), self.papers.stamp.id()) {
            (Some(ours), Some(theirs), _) => ours == theirs,
            (.., id) => id.is_some() && id == other.papers.stamp.id(),
        }
    }
}
