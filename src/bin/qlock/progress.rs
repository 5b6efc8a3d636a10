//! A line on the terminal that shows how far slow work has come, and is gone afterwards.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// Work that takes less shows nothing.
const PAUSE: Duration = Duration::from_millis(250);

pub struct Progress {
    /// When the line is next due, if there is a terminal.
    due: Option<Instant>,
    width: usize,
}

impl Progress {
    pub fn new() -> Progress {
        Progress { due: io::stderr().is_terminal().then(|| Instant::now() + PAUSE), width: 0 }
    }

    pub fn show(&mut self, text: impl Display) {
        if let Some(due) = self.due.as_mut().filter(|due| **due <= Instant::now()) {
            *due = Instant::now() + PAUSE;
            self.draw(&format!("qlock: {text}"));
        }
    }

    fn draw(&mut self, line: &str) {
        self.width = self.width.max(line.len());
        let _ = io::stderr().write_all(format!("{line:0$}\r", self.width).as_bytes());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.width > 0 {
            self.draw("");
        }
    }
}
