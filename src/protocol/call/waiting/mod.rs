//! Waiting in the queue for a lock that was refused. A free lock needs none of this. Start at
//! [`queue`].

pub(crate) mod inbox;
pub(super) mod pace;
pub(super) mod parked;
pub(super) mod queue;
pub(super) mod refusals;
pub(super) mod split;
pub(crate) mod subscriptions;
