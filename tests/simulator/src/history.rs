//! What happened in one run: its digest, how often each thing happened, and on request the lines of a trace.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::time::Duration;

use crate::executor::now;

#[derive(Default)]
pub struct History {
    pub digest: Digest,
    pub counts: BTreeMap<&'static str, u64>,
    /// `None` unless the run is traced.
    pub lines: Option<Vec<Line>>,
    pub broken: Option<Broken>,
}

pub struct Line {
    pub at: Duration,
    pub about: About,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum About {
    /// The names whose bits are set.
    Names(u32),
    Fault,
    Traffic,
}

pub struct Broken {
    pub promise: &'static str,
    pub names: u32,
    pub detail: String,
}

/// FNV-1a, which unlike the standard hasher is the same in every build.
pub struct Digest(u64);

impl Default for Digest {
    fn default() -> Digest {
        Digest(0xcbf2_9ce4_8422_2325)
    }
}

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.0 = (self.0 ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

thread_local! {
    static HISTORY: RefCell<History> = RefCell::default();
}

/// Starts a new history, and returns the last.
pub fn begin(is_traced: bool) -> History {
    HISTORY.replace(History { lines: is_traced.then(Vec::new), ..History::default() })
}

/// Records that something of the kind `what` has just happened.
pub fn note(about: About, what: &'static str, text: fmt::Arguments<'_>) {
    HISTORY.with_borrow_mut(|history| {
        (now(), what).hash(&mut history.digest);
        *history.counts.entry(what).or_default() += 1;
    });
    trace(about, format_args!("{what}: {text}"));
}

/// Adds a line that is only for the reader.
pub fn trace(about: About, text: fmt::Arguments<'_>) {
    HISTORY.with_borrow_mut(|history| {
        if let (Some(lines), None) = (&mut history.lines, &history.broken) {
            lines.push(Line { at: now(), about, text: text.to_string() });
        }
    });
}

/// Makes the digest depend on `value`, and on when it came about.
pub fn digest(value: u64) {
    HISTORY.with_borrow_mut(|history| (now(), value).hash(&mut history.digest));
}

/// Ends the run. Only the first broken promise is kept.
pub fn broken(promise: &'static str, names: u32, detail: String) {
    HISTORY.with_borrow_mut(|history| {
        history.broken.get_or_insert(Broken { promise, names, detail });
    });
}

pub fn is_broken() -> bool {
    HISTORY.with_borrow(|history| history.broken.is_some())
}
