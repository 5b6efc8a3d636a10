//! Asks one server about its settings and its keys, for the calls that show the state of the nodes.

pub(crate) mod record_usage;
pub(crate) mod report;
pub(crate) mod scan;
