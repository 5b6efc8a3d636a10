//! Keeping standard input, output or error closed for the job, if it was closed when this process
//! started.
//!
//! Rust would open `/dev/null` in their place, and a job would inherit that. So we open it first,
//! to be closed on exec, and a job finds them closed as it would without us.

use std::io;
use std::os::fd::{AsRawFd, IntoRawFd};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::{FdFlags, fcntl_getfd};

#[expect(unsafe_code, reason = "Rust fills closed streams before `main`, and does not say which")]
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
// SAFETY: the loader calls what is in this section, and the function needs nothing set up.
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn fill() {
        // A new descriptor gets the lowest number that is free.
        while let Ok(null) = open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
            && null.as_raw_fd() <= 2
        {
            let _ = null.into_raw_fd();
        }
    }
    fill
};

/// Tells whether standard output was closed. Only our stand-in can have the close-on-exec flag,
/// because a descriptor with that flag is never inherited.
pub fn is_output_closed() -> bool {
    fcntl_getfd(io::stdout()).is_ok_and(|flags| flags.contains(FdFlags::CLOEXEC))
}
