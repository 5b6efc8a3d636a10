//! `flock NUMBER` takes a lock that lasts as long as a descriptor is open.
//!
//! The command itself returns, and leaves two processes behind. The *keeper* holds and renews the
//! lock. Its *watcher* stops the descriptor's *users*, the processes that have it open, before the
//! lock is lost, even if the keeper is killed or stopped. Neither may keep the descriptor open, or
//! it would never be closed. So they follow it through *marks* on the file, which `marks.rs`
//! explains.

mod detach;
mod keeper;
mod marks;
mod users;
mod watcher;

use std::os::fd::RawFd;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use self::keeper::start_keeper;
use self::marks::{Descriptor, LockMode, MarkArea, RangeDigest, ReopenedFile};
use crate::cli::flock::FlockOptions;
use crate::cli::nodes::NodeOptions;
use crate::exit::{Exit, Failure, LOST};

/// How long a keeper gets to release or share its lock. A keeper takes that long only if it is
/// stopped, or cut off from the nodes.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(5);

/// Locks, converts or unlocks a descriptor.
pub fn apply(nodes: &NodeOptions, flock: &FlockOptions, number: RawFd) -> Exit {
    let (began, descriptor) = (Instant::now(), Descriptor::inherited(number)?);
    let mode = if flock.unlock {
        None
    } else if flock.shared {
        Some(LockMode::Shared)
    } else {
        Some(LockMode::Exclusive)
    };
    let range = RangeDigest::new(flock.start, flock.length);
    let mut is_locked = false;
    for (area, present) in descriptor.marks()? {
        if !area.may_be_changed_for(range) {
            return Err(Failure::usage(format!(
                "descriptor {number} was locked with another --start or --length, and has one lock for the whole file: open the file again for each range"
            )));
        }
        is_locked |= convert(&descriptor, area, present, mode)?;
    }
    if let Some(mode) = mode
        && !is_locked
    {
        wait_for_releases(flock, &descriptor.link());
        start_keeper(nodes, flock, &descriptor, MarkArea::random(range), mode)?;
    }
    flock.print_if_verbose(began, None);
    Ok(0)
}

/// Changes a lock that the descriptor has, and tells whether it now has the `wanted` one.
///
/// As with flock(2), a reader that wants to write gives its lock up first, and may then have to
/// wait.
fn convert(
    descriptor: &Descriptor,
    area: MarkArea,
    present: LockMode,
    wanted: Option<LockMode>,
) -> Result<bool, Failure> {
    // A lock can be kept or made weaker in place, but a stronger one must be taken anew.
    let kept = wanted.filter(|wanted| *wanted <= present);
    let lost = || {
        let number = descriptor.number();
        Failure::new(LOST, format!("the lock of descriptor {number} was lost"))
    };
    let was_held = descriptor.held(area)?.is_some();
    if kept != Some(present) {
        descriptor.mark(area, kept)?;
        // The keeper wakes whenever the file is closed, so this makes it see the new mark at once.
        drop(ReopenedFile::open(&descriptor.link()));
        wait_until(|| Ok(descriptor.held(area)? <= kept))?;
    }
    if !was_held || (kept.is_some() && descriptor.held(area)?.is_none()) {
        return Err(lost());
    }
    Ok(kept.is_some())
}

/// Waits until the keepers whose descriptors have been closed have released the file's lock.
///
/// With flock(1), a lock is free the moment that its descriptor is closed, so scripts expect the
/// next `flock -n` to succeed. A call with a longer timeout waits for the release anyway.
pub fn wait_for_releases(flock: &FlockOptions, file: &Path) {
    // Opening a device or a FIFO may have effects of its own.
    let is_plain = || file.metadata().is_ok_and(|file| file.is_file() || file.is_dir());
    if flock.timeout() < KEEPER_TIMEOUT
        && is_plain()
        && let Ok(reopened) = ReopenedFile::open(file)
    {
        let _ = wait_until(|| Ok(!reopened.has_lagging_keeper()?));
    }
}

fn wait_until(is_done: impl Fn() -> io::Result<bool>) -> io::Result<()> {
    let began = Instant::now();
    while !is_done()? && began.elapsed() < KEEPER_TIMEOUT {
        thread::sleep(Duration::from_millis(1).max(began.elapsed() / 10));
    }
    Ok(())
}
