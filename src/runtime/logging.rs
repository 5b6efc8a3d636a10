//! Keeps the application's logger off the threads that renewals need, because a logger may block.
//!
//! Those threads queue their records, and another thread passes them to the logger.
//!
//! | `is_being_written` | meaning | what changes it |
//! |---|---|---|
//! | false | There is no logging thread. | A record is queued, and the system grants a thread. |
//! | true | A thread is passing records to the logger. | It finds the queue empty, and ends. |

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::catch_unwind;
use std::sync::{Condvar, Mutex};
use std::{fmt, thread};

use log::Level;

use crate::clock;
use crate::moment::Moment;
use crate::sync::lock;

/// Only this many records may wait, so that a stuck logger cannot fill the memory. Later ones are
/// dropped.
const MOST_QUEUED: usize = 10_000;

struct LogQueue {
    records: VecDeque<(Level, String)>,
    is_being_written: bool,
}

static QUEUE: Mutex<LogQueue> =
    Mutex::new(LogQueue { records: VecDeque::new(), is_being_written: false });
static WRITTEN: Condvar = Condvar::new();

thread_local! {
    static MUST_NOT_BLOCK: Cell<bool> = const { Cell::new(false) };
}

/// Makes this thread queue its records from now on, instead of calling the logger itself.
pub(super) fn defer_on_this_thread() {
    MUST_NOT_BLOCK.set(true);
}

pub(super) fn log(level: Level, text: fmt::Arguments<'_>) {
    if !MUST_NOT_BLOCK.get() {
        return log::log!(level, "{text}");
    }
    if level > log::max_level() {
        return;
    }
    let mut queue = lock(&QUEUE);
    if queue.records.len() < MOST_QUEUED {
        queue.records.push_back((level, text.to_string()));
    }
    // If the system refuses the thread, the records wait for the next try.
    queue.is_being_written = queue.is_being_written
        || thread::Builder::new().name("quorumlock-log".into()).spawn(write).is_ok();
}

fn write() {
    let mut queue = lock(&QUEUE);
    while let Some((level, text)) = queue.records.pop_front() {
        drop(queue);
        let _ = catch_unwind(|| log::log!(level, "{text}"));
        queue = lock(&QUEUE);
    }
    queue.is_being_written = false;
    WRITTEN.notify_all();
}

/// Waits until the logger has had every record, but not past `deadline`.
pub(super) fn flush(deadline: Moment) {
    let mut queue = lock(&QUEUE);
    while queue.is_being_written && !clock::has_passed(deadline) {
        queue = clock::wait(&WRITTEN, queue, deadline);
    }
}
