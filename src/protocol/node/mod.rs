//! One node: what it is sent, and what is known of it. Start at [`lane`].

pub(crate) mod age;
pub(crate) mod allowance;
pub(crate) mod backlog;
pub(crate) mod bell;
mod budget;
pub(crate) mod clock;
pub(crate) mod ends;
pub(crate) mod health;
pub(crate) mod lane;
pub(crate) mod listener;
pub(crate) mod listing;
mod meeting;
pub(crate) mod memory;
mod outbox;
mod overlap;
pub(crate) mod role;
mod spelling;
pub(crate) mod trust;
pub(crate) mod wakes;
