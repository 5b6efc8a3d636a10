//! `flock NUMBER`: a lock that lasts as long as a descriptor is open.
//!
//! The command itself returns, and leaves two processes behind. The *keeper* holds and renews the
//! lock. Its *watcher* stops the descriptor's *users* in time, even if the keeper is killed or stopped.
//! Neither has the descriptor open. They follow it, and later commands find them, through *marks* on
//! the file.

mod background;
mod keeper;
mod marks;
mod users;
mod watcher;

use std::os::fd::RawFd;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use self::marks::{Access, Descriptor, Probe, Range, Slot};
use super::options::Flock;
use crate::exit::{Exit, Failure, LOST};
use crate::nodes::Nodes;

/// How long a keeper gets to release or share its lock. Only one that is stopped or cut off takes that long.
const PATIENCE: Duration = Duration::from_secs(5);

/// Locks, converts or unlocks a descriptor.
pub fn apply(nodes: &Nodes, flock: &Flock, number: RawFd) -> Exit {
    let (began, descriptor) = (Instant::now(), Descriptor::inherited(number)?);
    let access = (!flock.unlock).then_some(Access::asked(flock.shared));
    let range = Range::new(flock.start, flock.length);
    let mut is_locked = false;
    for (slot, present) in descriptor.marks()? {
        if !slot.may_be_changed_for(range) {
            return Err(Failure::usage(format!(
                "descriptor {number} was locked with another --start or --length, and has one lock for the whole file: open the file again for each range"
            )));
        }
        is_locked |= convert(&descriptor, slot, present, access)?;
    }
    if let Some(access) = access.filter(|_| !is_locked) {
        await_releases(flock, &descriptor.link());
        keeper::start(nodes, flock, &descriptor, Slot::random(range), access)?;
    }
    flock.report(began, None);
    Ok(0)
}

/// Changes a lock that the descriptor has, and tells whether it now has the `wanted` one.
///
/// As with flock(2), a reader that wants to write gives its lock up first, and may then have to wait.
fn convert(
    descriptor: &Descriptor,
    slot: Slot,
    present: Access,
    wanted: Option<Access>,
) -> Result<bool, Failure> {
    let kept = wanted.filter(|wanted| *wanted <= present);
    let lost = || {
        let number = descriptor.number();
        Failure::new(LOST, format!("the lock of descriptor {number} was lost"))
    };
    let was_held = descriptor.held(slot)?.is_some();
    if kept != Some(present) {
        descriptor.mark(slot, kept)?;
        // Closing the file wakes the keeper.
        drop(Probe::open(&descriptor.link()));
        wait_until(|| Ok(descriptor.held(slot)? <= kept))?;
    }
    if !was_held || (kept.is_some() && descriptor.held(slot)?.is_none()) {
        return Err(lost());
    }
    Ok(kept.is_some())
}

/// Lets the keepers whose descriptors have been closed release the file's lock.
///
/// A file lock is free the moment that it is closed, so scripts expect the next `flock -n` to succeed.
pub fn await_releases(flock: &Flock, file: &Path) {
    // Opening a device or a FIFO may have effects of its own.
    let is_plain = || file.metadata().is_ok_and(|file| file.is_file() || file.is_dir());
    if flock.timeout() < PATIENCE
        && is_plain()
        && let Ok(probe) = Probe::open(file)
    {
        let _ = wait_until(|| Ok(!probe.has_lagging_keeper()?));
    }
}

fn wait_until(is_done: impl Fn() -> io::Result<bool>) -> io::Result<()> {
    let began = Instant::now();
    while !is_done()? && began.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(1).max(began.elapsed() / 10));
    }
    Ok(())
}
