//! What the command needs from the operating system. Nothing here knows about jobs or nodes.

pub mod children;
pub mod clock;
pub mod closed_streams;
pub mod procfs;
pub mod signals;
pub mod this_process;
pub mod threads;
