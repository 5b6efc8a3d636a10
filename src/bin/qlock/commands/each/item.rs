//! Running one item of a list as a job.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use nix::sys::signal::Signal::SIGTERM;
use quorumlock::{Reason, Run};
use rustix::io::Errno;

use super::display::ListDisplay;
use super::early_end::EarlyEnd;
use crate::job::checkpoint::server::CheckpointServer;
use crate::job::outcome::{JobEnding, JobOutcome, is_shortage};
use crate::job::pool::JobPool;
use crate::job::spec::JobSpec;
use crate::job::timing::Timing;
use crate::output::quoted;

const PLACEHOLDER: &[u8] = b"{}";

/// What all items of a list need in order to run.
pub struct ItemRunner<'a> {
    pub command: &'a [OsString],
    pub timing: Timing,
    pub pool: &'a JobPool,
    pub checkpoints: &'a CheckpointServer,
    pub early_end: &'a EarlyEnd,
    pub display: &'a ListDisplay,
}

impl ItemRunner<'_> {
    /// Runs the item, and returns what goes into its record.
    pub fn run(&self, run: &Run) -> Result<(), Reason> {
        let words = &command_for(self.command, run.item());
        let names = &[OsStr::from_bytes(run.name()).into()];
        let spec = JobSpec::new(words, names, run, self.timing);
        let outcome = self
            .checkpoints
            .with_inbox(run, |inbox| self.pool.run(JobSpec { checkpoints: Some(inbox), ..spec }))
            .map_err(|signal| Reason::Interrupted(signal as i32))?;

        let exit = outcome.exit(spec);
        let result = outcome.result(&exit);
        match (exit, &result) {
            (Err(failure), _) if self.would_fail_every_item(&outcome) => {
                self.pool.close(SIGTERM);
                self.early_end.trigger(failure);
                // The item is not to blame, so this does not count as one of its attempts.
                return Err(Reason::Interrupted(SIGTERM as i32));
            }
            (_, Ok(()) | Err(Reason::Interrupted(_))) => {}
            (Ok(_), Err(reason)) => {
                self.display.note(format!("{} failed: {reason}", quoted(run.name())));
            }
            (Err(failure), _) => {
                self.display.note(format!("{} failed: {}", quoted(run.name()), failure.message));
            }
        }
        result
    }

    /// Tells whether the job could not start for a reason that the other items would meet too.
    fn would_fail_every_item(&self, outcome: &JobOutcome) -> bool {
        match &outcome.ending {
            JobEnding::NoWatcher(_) => true,
            JobEnding::CannotStart(error) => match Errno::from_io_error(error) {
                // Only this item is affected: its lease ran out, or it cannot be passed as an
                // argument.
                Some(Errno::TIMEDOUT | Errno::TOOBIG | Errno::INVAL) => false,
                Some(errno) if is_shortage(errno) => true,
                // The program cannot be run. Every item runs the same program, unless the program's
                // name has a `{}` in it.
                _ => !has_placeholder(&self.command[0]),
            },
            _ => false,
        }
    }
}

fn has_placeholder(word: &OsString) -> bool {
    word.as_bytes().windows(PLACEHOLDER.len()).any(|part| part == PLACEHOLDER)
}

/// Puts `item` in the place of each `{}`, or at the end if the command has none.
fn command_for(command: &[OsString], item: &[u8]) -> Vec<OsString> {
    let mut words: Vec<_> = command.iter().map(|word| fill_in(word, item)).collect();
    if !command.iter().any(has_placeholder) {
        words.push(OsStr::from_bytes(item).into());
    }
    words
}

/// Puts `item` in the place of each `{}` in one word. A `{}` in the item itself stays as it is,
/// because what is put in is not searched again.
fn fill_in(word: &OsStr, item: &[u8]) -> OsString {
    let (mut rest, mut filled) = (word.as_bytes(), Vec::new());
    while let Some((first, others)) = rest.split_first() {
        if let Some(after) = rest.strip_prefix(PLACEHOLDER) {
            filled.extend(item);
            rest = after;
        } else {
            filled.push(*first);
            rest = others;
        }
    }
    OsString::from_vec(filled)
}
