//! What a server says of itself on a new connection.

use std::time::Duration;

use super::fault::Fault;
use super::reply::Stamp;
use crate::moment::Moment;

#[derive(Clone, Debug)]
pub(crate) struct Greeting {
    /// It is new after each restart. Not every server tells it.
    pub(crate) run_id: Option<String>,
    /// When the server started, up to a second too early. Unknown where `INFO` is denied.
    pub(crate) started: Option<Moment>,
    /// When it stopped being a replica, if it has been one.
    pub(crate) promoted: Option<Moment>,
    pub(crate) stamp: Option<Stamp>,
    pub(crate) time: Result<Reading, Fault>,
}

/// A node's clock, at some moment between two of ours.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub(crate) asked: Moment,
    pub(crate) time: Duration,
    pub(crate) heard: Moment,
}

impl Greeting {
    /// Whether both come from one server. Copies of one server's data have the same stamp, so the
    /// stamp decides only where nothing else can.
    pub(crate) fn is_twin_of(&self, other: &Greeting) -> bool {
        match (&self.run_id, &other.run_id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.stamp.is_some() && self.stamp == other.stamp,
        }
    }
}
