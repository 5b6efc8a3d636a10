//! A lock that is held. The plain lock needs [`held`], [`renewal`], `extend` and `release`, in that
//! order.

mod extend;
mod guard_calls;
pub(crate) mod handover;
pub(crate) mod held;
mod probing;
mod release;
pub(crate) mod renewal;
pub(crate) mod terms;
pub(crate) mod turns;
mod writing;
