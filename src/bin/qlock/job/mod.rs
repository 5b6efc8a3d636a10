//! Running a job so that all of it is dead before its lock can be anyone else's.
//!
//! A job is the user's command and all its descendants. Three kinds of process take part:
//!
//! ```text
//! qlock                  renews the lock, and sends new deadlines after each renewal
//! └─ lock-watcher        starts the command, and stops the job when a deadline passes
//!    └─ the command      and whatever it starts
//! ```
//!
//! The watcher is a process of its own so that the job also dies in time if `qlock` is killed or
//! stopped. Start with `supervisor.rs`, which is `qlock`'s part, and `watcher/process.rs`.
//!
//! `run` and `flock` start their one job through `runner.rs`. `each` starts many jobs through
//! `pool.rs`, and those are called *items*.

pub mod checkpoint;
pub mod ctrl_c;
mod lingering;
pub mod orphans;
pub mod outcome;
pub mod pool;
mod process_tree;
pub mod runner;
mod running;
pub mod spec;
mod supervisor;
mod terminal;
pub mod timing;
pub mod watcher;
