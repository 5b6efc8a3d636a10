//! What `each` tells the user: progress on a terminal, failures as they come, and a summary.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use quorumlock::Progress;

use crate::output::{is_tracing, note, quoted, short_duration};

pub struct ListDisplay {
    bar: ProgressBar,
    progress: Progress,
    began: Instant,
}

impl ListDisplay {
    pub fn new(progress: Progress) -> ListDisplay {
        // The bar would be drawn over a list that is being typed, or among the lines of --verbose.
        let is_shown = io::stderr().is_terminal() && !io::stdin().is_terminal() && !is_tracing();
        let bar = if is_shown { ProgressBar::new(1) } else { ProgressBar::hidden() };
        if let Ok(style) = ProgressStyle::with_template("{msg} [{wide_bar}] {elapsed}") {
            bar.set_style(style.progress_chars("=> "));
        }
        let bar = bar.with_finish(ProgressFinish::AndClear);
        ListDisplay { bar, progress, began: Instant::now() }
    }

    pub fn refresh(&self) {
        if self.bar.is_hidden() {
            return;
        }
        let progress = &self.progress;
        let (done, failed) = (progress.succeeded() + progress.skipped(), progress.failed());
        let (left, more) = (progress.left(), if progress.is_read() { "" } else { " so far" });
        self.bar.update(|state| {
            state.set_len((done + failed + left).max(1));
            state.set_pos(done + failed);
        });
        self.bar.set_message(format!("{done} done, {failed} failed, {left} left{more}"));
    }

    pub fn note(&self, message: impl Display) {
        self.bar.suspend(|| note(message));
    }

    /// Removes the bar from the terminal.
    pub fn close(&self) {
        self.bar.finish_and_clear();
    }

    /// Prints how many items succeeded and failed. `is_whole` is false if the work ended before the
    /// end of the list.
    pub fn print_summary(&self, job: &[u8], is_whole: bool) {
        let progress = &self.progress;
        let (here, elsewhere) = (progress.succeeded(), progress.skipped());
        let rest = if is_whole { "" } else { ", and the rest of the list is left" };
        note(format!(
            "{}: {here} succeeded here, {elsewhere} earlier or elsewhere, {} failed{rest} ({})",
            quoted(job),
            progress.failed(),
            short_duration(self.began.elapsed()),
        ));
    }
}
