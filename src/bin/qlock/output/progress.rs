//! A line on the terminal that shows how far slow work has come, and is gone afterwards.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// The line is drawn at most this often, so quick work shows nothing.
const PAUSE: Duration = Duration::from_millis(250);

pub struct ProgressLine {
    /// When the line may next be drawn. It is `None` if there is no terminal.
    due: Option<Instant>,
    width: usize,
}

impl ProgressLine {
    pub fn new() -> ProgressLine {
        ProgressLine { due: io::stderr().is_terminal().then(|| Instant::now() + PAUSE), width: 0 }
    }

    pub fn show(&mut self, text: impl Display) {
        if self.due.is_some_and(|due| due <= Instant::now()) {
            self.due = Some(Instant::now() + PAUSE);
            self.draw(&format!("qlock: {text}"));
        }
    }

    fn draw(&mut self, line: &str) {
        self.width = self.width.max(line.len());
        let _ = io::stderr().write_all(format!("{line:0$}\r", self.width).as_bytes());
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.width > 0 {
            self.draw("");
        }
    }
}
