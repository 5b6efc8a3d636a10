//! Telling what the client does, for `--verbose`.
//!
//! The library logs trouble, such as a lost lock or a node that is down. The ordinary steps come
//! from an observer.

use std::time::{Duration, Instant};

use quorumlock::{Error, Observer};

use crate::output::{printable, quoted, trace};

pub struct VerboseLogger;

impl log::Log for VerboseLogger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("quorumlock")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            trace(record.args());
        }
    }

    fn flush(&self) {}
}

pub struct VerboseObserver {
    began: Instant,
}

impl VerboseObserver {
    pub fn new() -> VerboseObserver {
        VerboseObserver { began: Instant::now() }
    }
}

fn seconds(span: Duration) -> String {
    format!("{:.3} s", span.as_secs_f64())
}

impl Observer for VerboseObserver {
    fn node_up(&self, node: &str) {
        let after = seconds(self.began.elapsed());
        trace(format_args!("connected to {}, {after} after the start", printable(node)));
    }

    fn waiting(&self, _: &[u8], error: &Error) {
        // The library logs a wait for a quarantine, so the user would otherwise hear of it twice.
        if error.resumes_in().is_none() {
            trace(format_args!("waiting: {error}"));
        }
    }

    fn acquired(&self, name: &[u8], waited: Duration) {
        trace(format_args!("granted {} after {}", quoted(name), seconds(waited)));
    }

    fn renewed(&self, name: &[u8], valid_for: Duration) {
        trace(format_args!("renewed {}, which is valid for {}", quoted(name), seconds(valid_for)));
    }

    fn released(&self, name: &[u8], held: Duration) {
        trace(format_args!("released {} after {}", quoted(name), seconds(held)));
    }
}
