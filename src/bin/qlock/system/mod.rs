//! What the command needs from the operating system. Nothing here knows about jobs or nodes.

pub mod before_main;
pub mod children;
pub mod clock;
pub mod procfs;
pub mod signals;
pub mod this_process;
pub mod threads;
