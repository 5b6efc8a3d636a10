//! The log records of all tests in this process. A test picks its own by a port or a lock name.

use std::sync::Mutex;

use log::{Level, LevelFilter, Log, Metadata, Record};

struct Recorder(Mutex<Vec<(Level, String)>>);

static RECORDER: Recorder = Recorder(Mutex::new(Vec::new()));

impl Log for Recorder {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        self.0.lock().unwrap().push((record.level(), record.args().to_string()));
    }

    fn flush(&self) {}
}

pub fn record() {
    let _ = log::set_logger(&RECORDER);
    log::set_max_level(LevelFilter::Trace);
}

/// The records at `level` or above that contain `part`.
pub fn about(part: &str, level: Level) -> Vec<String> {
    let records = RECORDER.0.lock().unwrap();
    records
        .iter()
        .filter(|(at, text)| *at <= level && text.contains(part))
        .map(|(_, text)| text.clone())
        .collect()
}

/// Waits for such a record. What a client's own threads log is written a little later.
#[track_caller]
pub fn written(part: &str, level: Level) {
    super::eventually(&format!("{part:?} is logged"), || !about(part, level).is_empty());
}
