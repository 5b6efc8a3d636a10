//! What happened in a run. Times are microseconds on a clock that all the processes share.

use std::fmt;
use std::ops::Range;

use rustix::time::{ClockId, clock_gettime};

pub const NODES: usize = 5;
pub const WORKERS: usize = 6;
pub const PERMITS: usize = 3;
pub const NAMES: [&str; 7] =
    ["mutex", "reentrant", "rwlock", "semaphore", "multi-a", "multi-b", "multi-c"];
pub const SECOND: u64 = 1_000_000;

pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64 / 1000
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Exclusive,
    Read,
    Permit,
}

/// One guard on one name.
#[derive(Clone, Debug)]
pub struct Hold {
    pub name: &'static str,
    pub mode: Mode,
    pub worker: usize,
    pub token: u64,
    pub asked: u64,
    /// When the guard said that it was valid. It is empty if its process was paused at once.
    pub valid: Range<u64>,
    pub was_lost: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Victim {
    Node(usize),
    Worker(usize),
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: &'static str,
    pub victims: Vec<Victim>,
    pub time: Range<u64>,
}

#[derive(Default)]
pub struct History {
    pub time: Range<u64>,
    pub holds: Vec<Hold>,
    pub faults: Vec<Fault>,
    /// When every client could reach a majority, and was given time to make progress.
    pub calms: Vec<Range<u64>>,
}

impl Hold {
    pub fn parse(line: &str) -> Option<Hold> {
        let ["hold", name, mode, worker, token, asked, from, to, lost] =
            line.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Hold {
            name: NAMES.into_iter().find(|known| *known == name)?,
            mode: [Mode::Exclusive, Mode::Read, Mode::Permit]
                .into_iter()
                .find(|known| format!("{known:?}") == mode)?,
            worker: worker.parse().ok()?,
            token: token.parse().ok()?,
            asked: asked.parse().ok()?,
            valid: from.parse().ok()?..to.parse().ok()?,
            was_lost: lost.parse().ok()?,
        })
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Hold { name, mode, worker, token, asked, valid: Range { start, end }, was_lost } = self;
        write!(f, "hold {name} {mode:?} {worker} {token} {asked} {start} {end} {was_lost}")
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.faults.iter().try_for_each(|Fault { kind, victims, time }| {
            writeln!(f, "fault {time:?} {kind} {victims:?}")
        })?;
        self.calms.iter().try_for_each(|time| writeln!(f, "calm {time:?}"))?;
        writeln!(f, "# hold NAME MODE CLIENT TOKEN ASKED VALID-FROM VALID-UNTIL WAS-LOST")?;
        self.holds.iter().try_for_each(|hold| writeln!(f, "{hold}"))
    }
}
