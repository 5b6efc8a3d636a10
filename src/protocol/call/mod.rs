//! One lock call. Start at [`lock`].

pub(crate) mod acquire;
pub(crate) mod caller;
pub(crate) mod lock;
mod miss;
mod pace;
mod queue;
mod retry;
mod split;
