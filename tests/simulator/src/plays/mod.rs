//! What happens in each kind of scene.

mod callers;
pub mod daily;
mod faults;
pub mod race;
pub mod steady;
pub mod storm;
