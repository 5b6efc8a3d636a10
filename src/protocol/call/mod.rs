//! One lock call. Start at [`lock`].

mod acquire;
pub(crate) mod asker;
pub(crate) mod ballot;
pub(crate) mod caller;
pub(crate) mod first_use;
mod holder;
pub(crate) mod lock;
mod members;
mod miss;
mod pace;
mod parked;
mod queue;
mod retry;
mod slots;
mod split;
