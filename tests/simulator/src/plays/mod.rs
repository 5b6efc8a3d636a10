//! What happens in each kind of scene.

pub mod batch;
pub mod callers;
pub mod crowd;
pub mod daily;
pub mod duel;
pub mod endings;
mod faults;
mod forgetting;
pub mod jobs;
pub mod lists;
pub mod outliving;
pub mod race;
pub mod rolling;
pub mod steady;
pub mod storm;
