//! What happens in each kind of scene.

pub mod batch;
mod callers;
pub mod crowd;
pub mod daily;
pub mod duel;
pub mod endings;
mod faults;
pub mod race;
pub mod rolling;
pub mod steady;
pub mod storm;
