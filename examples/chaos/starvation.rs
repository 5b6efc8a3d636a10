//! Noticing that the machine kept a process waiting, which can cause timeouts as a fault does.

use std::thread;
use std::time::Duration;

use crate::history::{SECOND, Starved, now};

const NAP: u64 = 5000;
/// Lateness is added up over this long, since one request waits for the processor many times.
const SPAN: u64 = SECOND / 10;
const TOO_LATE: u64 = SPAN / 5;

/// Naps until `is_over`, and reports each span in which it woke much too late.
pub fn watch(worker: Option<usize>, is_over: impl Fn() -> bool, report: impl Fn(Starved)) {
    let mut start = now();
    while !is_over() {
        let mut napped = 0;
        while now() < start + SPAN {
            thread::sleep(Duration::from_micros(NAP));
            napped += NAP;
        }
        let end = now();
        if end - start > napped + TOO_LATE {
            report(Starved { worker, time: start..end });
        }
        start = end;
    }
}
