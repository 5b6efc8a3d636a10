//! One node: what it is sent, and what is known of it. The plain lock needs [`lane`] and `outbox`.

pub(crate) mod allowance;
pub(crate) mod backlog;
mod budget;
pub(crate) mod clock;
mod encode;
pub(crate) mod health;
pub(crate) mod io;
pub(crate) mod lane;
pub(crate) mod listener;
mod outbox;
pub(crate) mod role;
mod round_trip;
pub(crate) mod trust;
