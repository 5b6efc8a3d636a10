//! Waiting in line for a lock that was refused. A free lock needs none of this. Start at [`line`](mod@line).

pub(crate) mod inbox;
pub(super) mod line;
pub(super) mod pace;
pub(super) mod parked;
pub(super) mod refusals;
pub(super) mod split;
pub(crate) mod subscriptions;
