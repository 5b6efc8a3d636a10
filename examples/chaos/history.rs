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

/// A call that failed. Kinds go by their names, so that the checker also sees one that it does not know.
#[derive(Clone, Debug, PartialEq)]
pub struct Failed {
    pub worker: usize,
    /// From when the lock was asked for until the error.
    pub time: Range<u64>,
    /// When the guard's lease was to end, if nothing renewed it.
    pub lease_end: Option<u64>,
    pub kind: String,
    /// The nodes that the error names, each with the kind of its error.
    pub nodes: Vec<(usize, String)>,
    pub message: String,
}

/// A time in which a thread that was ready to run was kept waiting.
#[derive(Clone, Debug, PartialEq)]
pub struct Starved {
    /// `None` is the process that runs every client's links.
    pub worker: Option<usize>,
    pub time: Range<u64>,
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
    pub errors: Vec<Failed>,
    pub starved: Vec<Starved>,
    pub faults: Vec<Fault>,
    /// When every client could reach a majority, and was given time to make progress.
    pub calms: Vec<Range<u64>>,
}

impl History {
    /// Adds the record that a process printed, if `line` is one.
    pub fn read(&mut self, line: &str) -> Option<()> {
        match line.split_once(' ')?.0 {
            "error" => self.errors.push(Failed::parse(line)?),
            "starved" => self.starved.push(Starved::parse(line)?),
            _ => self.holds.push(Hold::parse(line)?),
        }
        Some(())
    }
}

impl Hold {
    fn parse(line: &str) -> Option<Hold> {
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

impl Failed {
    fn parse(line: &str) -> Option<Failed> {
        let ["error", worker, from, to, lease_end, kind, nodes, message] =
            line.splitn(8, ' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let node = |text: &str| {
            let (node, kind) = text.split_once('=')?;
            Some((node.parse().ok()?, kind.to_owned()))
        };
        Some(Failed {
            worker: worker.parse().ok()?,
            time: from.parse().ok()?..to.parse().ok()?,
            lease_end: lease_end.parse().ok(),
            kind: kind.to_owned(),
            nodes: nodes
                .trim_matches(['[', ']'])
                .split_terminator(',')
                .map(node)
                .collect::<Option<_>>()?,
            message: message.to_owned(),
        })
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failed { worker, time: Range { start, end }, lease_end, kind, nodes, message } = self;
        let nodes: Vec<_> = nodes.iter().map(|(node, kind)| format!("{node}={kind}")).collect();
        let (lease_end, nodes) = (or_dash(*lease_end), nodes.join(","));
        write!(f, "error {worker} {start} {end} {lease_end} {kind} [{nodes}] {message}")
    }
}

impl Starved {
    fn parse(line: &str) -> Option<Starved> {
        let ["starved", worker, from, to] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Starved { worker: worker.parse().ok(), time: from.parse().ok()?..to.parse().ok()? })
    }
}

impl fmt::Display for Starved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "starved {} {} {}", or_dash(self.worker), self.time.start, self.time.end)
    }
}

fn or_dash(number: Option<impl ToString>) -> String {
    number.map_or("-".to_owned(), |number| number.to_string())
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.faults.iter().try_for_each(|Fault { kind, victims, time }| {
            writeln!(f, "fault {time:?} {kind} {victims:?}")
        })?;
        self.calms.iter().try_for_each(|time| writeln!(f, "calm {time:?}"))?;
        writeln!(f, "# starved CLIENT FROM UNTIL")?;
        self.starved.iter().try_for_each(|starved| writeln!(f, "{starved}"))?;
        writeln!(f, "# error CLIENT ASKED FAILED LEASE-END KIND [NODE=KIND,…] MESSAGE")?;
        self.errors.iter().try_for_each(|error| writeln!(f, "{error}"))?;
        writeln!(f, "# hold NAME MODE CLIENT TOKEN ASKED VALID-FROM VALID-UNTIL WAS-LOST")?;
        self.holds.iter().try_for_each(|hold| writeln!(f, "{hold}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_and_starvation_read_back_as_they_were_printed() {
        let bare = Failed {
            worker: 2,
            time: 10..20,
            lease_end: None,
            kind: "Lost".into(),
            nodes: Vec::new(),
            message: "lock \"a\" is [no] longer held".into(),
        };
        let nodes = vec![(0, "Timeout".into()), (4, "Restarted".into())];
        let errors = [Failed { lease_end: Some(15), nodes, ..bare.clone() }, bare];
        let starved = [None, Some(3)].map(|worker| Starved { worker, time: 5..9 });

        let mut history = History::default();
        errors.iter().for_each(|error| history.read(&error.to_string()).unwrap());
        starved.iter().for_each(|starved| history.read(&starved.to_string()).unwrap());
        assert_eq!((&history.errors[..], &history.starved[..]), (&errors[..], &starved[..]));
        assert_eq!(history.read("error 2 10"), None);
    }
}
