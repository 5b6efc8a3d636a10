//! A lock that is held. Start at [`held`].

mod extend;
pub(crate) mod handover;
pub(crate) mod held;
mod lookout;
mod release;
pub(crate) mod renewal;
pub(crate) mod terms;
pub(crate) mod turns;
