//! Running one item of a list as a job.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use nix::sys::signal::Signal::SIGTERM;
use quorumlock::{Reason, Run};
use rustix::io::Errno;

use super::brake::Brake;
use super::display::Screen;
use crate::checkpoint::Office;
use crate::output::quoted;
use crate::run::{Crew, Ending, Outcome, Task, Timing};

const PLACEHOLDER: &[u8] = b"{}";

/// What all items share.
pub struct Items<'a> {
    pub command: &'a [OsString],
    pub timing: Timing,
    pub crew: &'a Crew,
    pub office: &'a Office,
    pub brake: &'a Brake,
    pub screen: &'a Screen,
}

impl Items<'_> {
    pub fn run(&self, run: &Run) -> Result<(), Reason> {
        let (words, name) = (words(self.command, run.item()), OsStr::from_bytes(run.name()));
        let task = Task { words: &words, names: &[name.into()], guard: run, desk: None };
        let outcome = self
            .office
            .attend(run, |desk| self.crew.run(Task { desk: Some(desk), ..task }))
            .map_err(|signal| Reason::Interrupted(signal as i32))?;

        let exit = outcome.exit(task, self.timing);
        let result = outcome.result(&exit);
        match (exit, &result) {
            (Err(failure), _) if self.befalls_all(&outcome) => {
                self.crew.close(SIGTERM);
                self.brake.pull(failure);
                // The item is not to blame, so this does not count as one of its attempts.
                return Err(Reason::Interrupted(SIGTERM as i32));
            }
            (_, Ok(()) | Err(Reason::Interrupted(_))) => {}
            (Ok(_), Err(reason)) => {
                self.screen.note(format!("{} failed: {reason}", quoted(run.name())));
            }
            (Err(failure), _) => {
                self.screen.note(format!("{} failed: {}", quoted(run.name()), failure.message));
            }
        }
        result
    }

    /// Whether the job could not start for a reason that the other items would meet too.
    fn befalls_all(&self, outcome: &Outcome) -> bool {
        match &outcome.ending {
            Ending::Unwatched(_) => true,
            Ending::Refused(error) => match Errno::from_io_error(error) {
                Some(Errno::TIMEDOUT | Errno::TOOBIG | Errno::INVAL) => false,
                Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => true,
                _ => !has_placeholder(&self.command[0]),
            },
            _ => false,
        }
    }
}

fn has_placeholder(word: &OsString) -> bool {
    word.as_bytes().windows(PLACEHOLDER.len()).any(|part| part == PLACEHOLDER)
}

/// The command for `item`. A `{}` in the item itself stays as it is.
fn words(command: &[OsString], item: &[u8]) -> Vec<OsString> {
    let filled = |word: &OsString| {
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
    };
    let last = (!command.iter().any(has_placeholder)).then(|| OsStr::from_bytes(item).into());
    command.iter().map(filled).chain(last).collect()
}
