//! One lock call. Start at [`lock`].

mod acquire;
pub(crate) mod asker;
pub(crate) mod ballot;
pub(crate) mod caller;
mod holder;
pub(crate) mod lock;
pub(crate) mod members;
mod miss;
mod pace;
mod parked;
mod queue;
mod retry;
mod slots;
mod split;
