//! One run's line in a job's record. It is stored data: see `docs/keys.md`.

use std::fmt::{Display, Write};
use std::time::Duration;

use uuid::Uuid;

use super::holder::Process;
use super::reason::Reason;

/// How far a run has got. When two lines for one run are merged, the greater state stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StoredState {
    /// The holder with this id has begun the run.
    Started(Uuid),
    /// The run failed at this time, with this exit status.
    Failed(Duration, Option<i32>),
    /// The run succeeded at this time, with this exit status.
    Succeeded(Duration, Option<i32>),
}

/// One run, as a job's record has it. Its times are since 1970, on the nodes' clocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Line {
    pub(crate) token: u64,
    pub(crate) state: StoredState,
    /// All runs of one `once_each` share this random number, so that it can recognise them.
    pub(crate) call: u64,
    /// The call began at this time, which decides the run's period.
    pub(crate) asked: Duration,
    pub(crate) start: Duration,
    /// This is `PID HOST`, followed by any fields of the form `NAME=VALUE`. It stays text, so that
    /// fields from a later release are kept.
    pub(crate) rest: String,
}

impl Line {
    pub(crate) fn is_success(&self) -> bool {
        matches!(self.state, StoredState::Succeeded(..))
    }

    /// Returns the id of the run's holder, as long as the run has no result.
    pub(crate) fn holder(&self) -> Option<Uuid> {
        if let StoredState::Started(id) = self.state { Some(id) } else { None }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.reason().is_some_and(|reason| reason.is_interruption())
    }

    pub(crate) fn process(&self) -> Option<Process> {
        Process::parse(&self.rest)
    }

    /// Returns why the run failed, if that was recorded.
    pub(crate) fn reason(&self) -> Option<Reason> {
        let StoredState::Failed(_, status) = self.state else { return None };
        self.field("reason").and_then(Reason::parse).or(status.map(Reason::ExitStatus))
    }

    pub(crate) fn set_reason(&mut self, reason: &Reason) {
        self.set("reason", reason.write());
    }

    /// Returns the time zone whose calendar the job follows.
    pub(crate) fn zone(&self) -> Option<&str> {
        self.field("zone")
    }

    pub(crate) fn set_zone(&mut self, zone: &str) {
        self.set("zone", zone);
    }

    /// Returns how many bytes at the start of the job's name are the name of its list.
    pub(crate) fn list_length(&self) -> Option<usize> {
        self.field("list")?.parse().ok()
    }

    pub(crate) fn set_list_length(&mut self, length: usize) {
        self.set("list", length);
    }

    /// Returns how many attempts had failed before this one, and the token up to which the job had
    /// been forgotten at that time.
    pub(super) fn failures(&self) -> Option<(u32, u64)> {
        let (count, forgotten) = self.field("failures")?.split_once(',')?;
        Some((count.parse().ok()?, forgotten.parse().ok()?))
    }

    pub(crate) fn set_failures(&mut self, count: u32, forgotten: u64) {
        self.set("failures", format_args!("{count},{forgotten}"));
    }

    /// Writes down that the record is meant to expire. Without this field, an expiry is taken to
    /// come from an earlier release, whose records all had one.
    pub(crate) fn set_keep(&mut self, keep: Duration) {
        self.set("keep", keep.as_millis());
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.rest.split(' ').skip(2).find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    fn set(&mut self, name: &str, value: impl Display) {
        let _ = write!(self.rest, " {name}={value}");
    }

    pub(super) fn write(&self) -> String {
        let ended = |word, end: Duration, status: Option<i32>| {
            (word, end.as_millis(), status.map_or("-".into(), |status| status.to_string()))
        };
        let (word, end, detail) = match self.state {
            StoredState::Started(id) => ("started", 0, id.simple().to_string()),
            StoredState::Failed(end, status) => ended("failed", end, status),
            StoredState::Succeeded(end, status) => ended("succeeded", end, status),
        };
        let Line { token, call, rest, .. } = self;
        let (asked, start) = (self.asked.as_millis(), self.start.as_millis());
        format!("{token} {word} {call:x} {asked} {start} {end} {detail} {rest}\n")
    }

    /// Reads one line, which is given without its line feed.
    pub(super) fn parse(text: &str) -> Option<Line> {
        let fields: Vec<_> = text.splitn(8, ' ').collect();
        let [token, word, call, asked, start, end, detail, rest] = fields[..] else {
            return None;
        };
        // A time beyond this would not fit every system's clock.
        let time =
            |text: &str| text.parse().ok().filter(|ms| *ms < 1 << 47).map(Duration::from_millis);
        let status = || if detail == "-" { Some(None) } else { detail.parse().ok().map(Some) };
        let line = Line {
            token: token.parse().ok()?,
            state: match word {
                "started" => StoredState::Started(Uuid::try_parse(detail).ok()?),
                "failed" => StoredState::Failed(time(end)?, status()?),
                "succeeded" => StoredState::Succeeded(time(end)?, status()?),
                _ => return None,
            },
            call: u64::from_str_radix(call, 16).ok()?,
            asked: time(asked)?,
            start: time(start)?,
            rest: rest.to_owned(),
        };
        line.process().map(|_| line)
    }
}
