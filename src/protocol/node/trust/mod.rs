//! Whether a node's vote counts. It does not if the node may have forgotten locks, or if clients with
//! another list of nodes use it. Start at `meeting`.

pub(crate) mod age;
pub(crate) mod data;
pub(crate) mod known;
pub(crate) mod lists;
pub(super) mod meeting;
