//! What happens in each kind of scene.

mod callers;
pub mod daily;
pub mod duel;
mod faults;
pub mod race;
pub mod steady;
pub mod storm;
