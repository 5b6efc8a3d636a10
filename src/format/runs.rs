//! A job's record of its runs. It is stored data: see `docs/keys.md`.

use std::cmp::Reverse;
use std::time::Duration;

use uuid::Uuid;

use super::holder::Process;

const HEADER: &str = "qlr1\n";
/// How many runs a record keeps, besides the last success.
const MOST_RUNS: usize = 20;

/// How far a run has got. Of two lines for one run, the greater stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    /// With its holder's id.
    Started(Uuid),
    /// With its end and its exit status.
    Failed(Duration, Option<i32>),
    Succeeded(Duration, Option<i32>),
}

/// One run. Times are since 1970, on the nodes' clocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Line {
    pub(crate) token: u64,
    pub(crate) state: State,
    /// Tells the calls of one `once_each` from all others.
    pub(crate) call: u64,
    /// When the call began, which decides the run's period.
    pub(crate) asked: Duration,
    pub(crate) start: Duration,
    /// `PID HOST`, and whatever a later release has added.
    pub(crate) process: String,
}

/// Newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Runs(pub(crate) Vec<Line>);

impl Line {
    pub(crate) fn is_success(&self) -> bool {
        matches!(self.state, State::Succeeded(..))
    }

    pub(crate) fn process(&self) -> Option<Process> {
        Process::parse(&self.process)
    }

    fn write(&self) -> String {
        let ended = |word, end: Duration, status: Option<i32>| {
            (word, end.as_millis(), status.map_or("-".into(), |status| status.to_string()))
        };
        let (word, end, detail) = match self.state {
            State::Started(id) => ("started", 0, id.simple().to_string()),
            State::Failed(end, status) => ended("failed", end, status),
            State::Succeeded(end, status) => ended("succeeded", end, status),
        };
        let Line { token, call, process, .. } = self;
        let (asked, start) = (self.asked.as_millis(), self.start.as_millis());
        format!("{token} {word} {call:x} {asked} {start} {end} {detail} {process}\n")
    }

    fn parse(text: &str) -> Option<Line> {
        let fields: Vec<_> = text.strip_suffix('\n')?.splitn(8, ' ').collect();
        let [token, word, call, asked, start, end, detail, process] = fields[..] else {
            return None;
        };
        // A time beyond this would not fit every system's clock.
        let time =
            |text: &str| text.parse().ok().filter(|ms| *ms < 1 << 47).map(Duration::from_millis);
        let status = || if detail == "-" { Some(None) } else { detail.parse().ok().map(Some) };
        let line = Line {
            token: token.parse().ok()?,
            state: match word {
                "started" => State::Started(Uuid::try_parse(detail).ok()?),
                "failed" => State::Failed(time(end)?, status()?),
                "succeeded" => State::Succeeded(time(end)?, status()?),
                _ => return None,
            },
            call: u64::from_str_radix(call, 16).ok()?,
            asked: time(asked)?,
            start: time(start)?,
            process: process.to_owned(),
        };
        line.process().map(|_| line)
    }
}

impl Runs {
    /// `None` unless all of it can be read. No text at all is a record with no runs.
    pub(crate) fn parse(stored: &[u8]) -> Option<Runs> {
        if stored.is_empty() {
            return Some(Runs::default());
        }
        let lines = str::from_utf8(stored).ok()?.strip_prefix(HEADER)?.split_inclusive('\n');
        lines.map(Line::parse).collect::<Option<_>>().map(Runs)
    }

    /// The lines, as `lua/runs.lua` takes them.
    pub(crate) fn write(&self) -> String {
        self.0.iter().map(Line::write).collect()
    }

    /// Merges lines in, as `lua/runs.lua` does.
    pub(crate) fn add(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.0.extend(lines);
        self.0.sort_by_key(|line| Reverse((line.token, line.state)));
        self.0.dedup_by_key(|line| line.token);
        let last_success = self.0.iter().position(Line::is_success);
        let mut positions = 0..;
        self.0.retain(|_| {
            positions.next().is_some_and(|at| at < MOST_RUNS || Some(at) == last_success)
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const STORED: &str = "qlr1\n9 started 1f 5 6 0 0123456789abcdef0123456789abcdef 42 web-1\n\
        8 failed 1f 3 4 5 -9 42 web-1\n7 succeeded a 1 2 3 - 7 web-2 later fields\n";

    #[test]
    fn a_stored_record_is_read_whole_and_written_back_as_it_was() {
        let runs = Runs::parse(STORED.as_bytes()).unwrap();
        let ms = Duration::from_millis;
        assert_eq!(runs.0[1].state, State::Failed(ms(5), Some(-9)));
        assert_eq!((runs.0[1].call, runs.0[1].asked, runs.0[1].start), (31, ms(3), ms(4)));
        assert_eq!(runs.0[2].state, State::Succeeded(ms(3), None));
        assert_eq!(runs.0[2].process().unwrap().host, "web-2");
        assert_eq!(HEADER.to_owned() + &runs.write(), STORED);
    }

    #[test]
    fn the_last_success_outlasts_any_number_of_failures() {
        let mut runs = Runs::parse(STORED.as_bytes()).unwrap();
        let failure = runs.0[1].clone();
        runs.add((9..100).map(|token| Line { token, ..failure.clone() }));
        let tokens: Vec<_> = runs.0.iter().map(|line| line.token).collect();
        assert_eq!(tokens, (80..100).rev().chain([7]).collect::<Vec<_>>());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_record_that_is_cut_inside_a_line_cannot_be_read(cut in 1..STORED.len()) {
            let text = &STORED[..cut];
            prop_assert_eq!(Runs::parse(text.as_bytes()).is_some(), text.ends_with('\n'));
        }
    }
}
