//! One request to all nodes, and the count of their votes. A [`request`] is about a [`claim`], its
//! votes gather in a [`round`], and the [`tally`] says what they decide.

pub(crate) mod claim;
pub(crate) mod fencing;
pub(crate) mod request;
pub(crate) mod round;
pub(crate) mod set;
pub(crate) mod tally;
mod written;
