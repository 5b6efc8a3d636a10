//! The watcher is the process that starts a job, adopts its orphans, and stops it in time.
//!
//! It is this same program under another name. It has a process group of its own, and the job's
//! arguments are not on its command line, so that neither `pkill qlock` nor a signal to `qlock`'s
//! group reaches it.

pub(super) mod handle;
pub(super) mod messages;
pub mod process;
