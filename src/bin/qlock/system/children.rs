//! Adopting and reaping child processes.

use std::iter;

use rustix::io::Errno;
use rustix::process::{
    Pid, WaitId, WaitIdOptions, WaitOptions, WaitStatus, test_kill_process_group, wait, waitid,
};

/// Makes this process the new parent of any descendant whose own parent ends. Only Linux can do
/// that, so elsewhere this does nothing.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Returns each child that has ended or stopped, adopted ones too. It skips the children of other
/// threads, such as a password command, because those threads wait for them.
pub fn reap_children() -> impl Iterator<Item = (Pid, WaitStatus)> {
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
    #[cfg(target_os = "linux")]
    let options = options | WaitOptions::from_bits_retain(nix::libc::__WNOTHREAD.cast_unsigned());
    iter::from_fn(move || wait(options).ok()?)
}

pub fn has_children() -> bool {
    has_child(WaitId::All)
}

/// Tells whether this process has such a child. A child that has ended counts until it is reaped.
pub fn has_child(which: WaitId<'_>) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(which, options), Err(Errno::CHILD))
}

pub fn is_group_empty(group: Pid) -> bool {
    test_kill_process_group(group) == Err(Errno::SRCH)
}
