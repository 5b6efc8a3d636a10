//! One request to all nodes, and the count of their votes.

pub(crate) mod claim;
pub(crate) mod fencing;
pub(crate) mod request;
pub(crate) mod round;
pub(crate) mod set;
pub(crate) mod tally;
mod written;
