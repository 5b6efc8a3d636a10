//! Rust changes two things before `main` that a job would inherit, and does not say what it found:
//!
//! - It opens `/dev/null` in place of a standard input, output or error that is closed.
//! - It ignores the signal PIPE.
//!
//! A job must start as it would without `qlock`, so the code here runs even earlier than that.

use std::io;
use std::os::fd::{AsRawFd, IntoRawFd};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::{FdFlags, fcntl_getfd};

use super::signals::remember_if_pipe_is_ignored;

#[expect(unsafe_code, reason = "no safe code runs before Rust has set the process up")]
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
// SAFETY: the loader calls what is in this section, and the function needs nothing set up.
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    fill_closed_streams();
    remember_if_pipe_is_ignored();
}

/// Opens `/dev/null` in place of each closed stream, so that Rust does not. Ours is closed on exec,
/// so a job finds the stream closed again.
fn fill_closed_streams() {
    // A new descriptor gets the lowest number that is free.
    while let Ok(null) = open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
        && null.as_raw_fd() <= 2
    {
        let _ = null.into_raw_fd();
    }
}

/// Tells whether standard output was closed. Only the `/dev/null` that we put in its place can have
/// the close-on-exec flag, because a descriptor with that flag is never inherited.
pub fn is_output_closed() -> bool {
    fcntl_getfd(io::stdout()).is_ok_and(|flags| flags.contains(FdFlags::CLOEXEC))
}
