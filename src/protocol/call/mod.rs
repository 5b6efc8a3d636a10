//! One lock call. A free lock needs only [`caller`], [`lock`] and [`acquire`], in that order.

pub(crate) mod acquire;
pub(crate) mod caller;
mod failed_round;
pub(crate) mod first_use;
mod holder;
pub(crate) mod lock;
mod objections;
pub(super) mod permits;
mod retry;
pub(super) mod waiting;
