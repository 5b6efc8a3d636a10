//! What a job is to run, and what it finds in its environment.

use std::ffi::OsString;

use quorumlock::LockGuard;

use super::checkpoint::server::CheckpointInbox;
use super::timing::Timing;
use super::watcher::messages::WatcherOrder;
use crate::client::nesting::{HELD_VARIABLE, held_variable_for};
use crate::exit::Failure;

pub const TOKEN_VARIABLE: &str = "QLOCK_FENCING_TOKEN";
/// This variable tells `qlock checkpoint` how to reach the job's run.
pub const RUN_VARIABLE: &str = "QLOCK_RUN";

/// Linux starts no program with a variable of over 128 KiB, its name and the final NUL included.
const LONGEST_NAMES: usize = (128 << 10) - "QLOCK_NAME=\0".len();

/// Refuses names that would not fit in the job's environment, so that no lock is taken in vain.
pub fn check_names(names: &[OsString]) -> Result<(), Failure> {
    let length = names.join("\n".as_ref()).len();
    if length > LONGEST_NAMES {
        return Err(Failure::usage(format!(
            "the lock names have {length} bytes together, and the job's variable QLOCK_NAME holds at most {LONGEST_NAMES}: use fewer or shorter names"
        )));
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub struct JobSpec<'a> {
    /// The command and its arguments.
    pub words: &'a [OsString],
    /// The names of its lock.
    pub names: &'a [OsString],
    pub guard: &'a LockGuard,
    /// `flock -s` may hold a second lock for the job, on the file's resolved path.
    pub path_guard: Option<&'a LockGuard>,
    pub timing: Timing,
    /// Only a job that keeps a record can store checkpoints.
    pub checkpoints: Option<&'a CheckpointInbox<'a>>,
}

impl<'a> JobSpec<'a> {
    /// Describes a job that runs under one lock, and stores no checkpoints.
    pub fn new(
        words: &'a [OsString],
        names: &'a [OsString],
        guard: &'a LockGuard,
        timing: Timing,
    ) -> JobSpec<'a> {
        JobSpec { words, names, guard, path_guard: None, timing, checkpoints: None }
    }

    /// Returns the orders that tell a watcher what to run.
    pub(super) fn orders(&self) -> Vec<WatcherOrder> {
        let JobSpec { words, names, guard, path_guard, checkpoints, .. } = *self;
        let held = held_variable_for([guard].into_iter().chain(path_guard));
        let variables: [(&str, Option<OsString>); 6] = [
            ("QLOCK_NAME", Some(names.join("\n".as_ref()))),
            (TOKEN_VARIABLE, Some(guard.fencing_token().to_string().into())),
            ("QLOCK_SLOT", guard.slot().map(|slot| slot.to_string().into())),
            (HELD_VARIABLE, Some(held.into())),
            (RUN_VARIABLE, checkpoints.map(|inbox| inbox.address.to_string().into())),
            ("QLOCK_CHECKPOINT", checkpoints.and_then(|inbox| inbox.last).map(OsString::from)),
        ];
        let mut orders: Vec<_> = words.iter().cloned().map(WatcherOrder::Word).collect();
        for (name, value) in variables {
            orders.push(WatcherOrder::Variable(match value {
                Some(value) => [name.into(), value].join("=".as_ref()),
                // The variable is unset, because the job would inherit an outer job's value.
                None => name.into(),
            }));
        }
        orders
    }
}
