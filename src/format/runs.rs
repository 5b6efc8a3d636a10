//! A job's record: its runs, how far it was forgotten, and its checkpoint. It is stored data: see
//! `docs/keys.md`.

use std::cmp::Reverse;

use super::reason::{decode, encode};
use super::run::Line;

/// A record starts with one of these. With the first, it has only runs.
const HEADERS: [&str; 2] = ["qlr1\n", "qlr2\n"];
/// A record keeps this many runs, besides the last success.
const MOST_RUNS: usize = 20;
/// A checkpoint may have this many bytes.
pub(crate) const LONGEST_CHECKPOINT: usize = 4096;

/// A job's record, as one node has it or as merged from several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Runs {
    /// The newest run comes first.
    pub(crate) lines: Vec<Line>,
    pub(crate) forgotten: Option<Forgotten>,
    /// A checkpoint always belongs to the newest run.
    pub(crate) checkpoint: Option<Checkpoint>,
}

/// A mark that no run up to this token counts any more. When two marks are merged, the greater
/// stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Forgotten {
    pub(crate) token: u64,
    /// If this is false, the run with that token was still under way, and its success does count.
    pub(crate) had_ended: bool,
}

/// A run's own account of how far its work has got. When two are merged, the greater stays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Checkpoint {
    pub(crate) token: u64,
    /// This is 0 for the checkpoint that the run took over, and counts the run's own from 1.
    pub(crate) number: u64,
    pub(crate) text: String,
}

impl Runs {
    /// Reads a record, or returns `None` if any part of it is damaged. An empty text is a record
    /// with no runs.
    pub(crate) fn parse(stored: &[u8]) -> Option<Runs> {
        let (text, mut runs) = (str::from_utf8(stored).ok()?, Runs::default());
        if text.is_empty() {
            return Some(runs);
        }
        let lines = HEADERS.iter().find_map(|header| text.strip_prefix(header))?;
        for line in lines.split_inclusive('\n') {
            let line = line.strip_suffix('\n')?;
            match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
                [token, "forgotten", had_ended @ ("0" | "1")] => {
                    let (token, had_ended) = (token.parse().ok()?, had_ended == "1");
                    runs.forgotten = Some(Forgotten { token, had_ended });
                }
                [token, "checkpoint", number, text] => {
                    let (token, number) = (token.parse().ok()?, number.parse().ok()?);
                    runs.checkpoint = Some(Checkpoint { token, number, text: decode(text)? });
                }
                _ => runs.lines.push(Line::parse(line)?),
            }
        }
        Some(runs)
    }

    /// Writes the record without its header, as `lua/runs.lua` takes it.
    pub(crate) fn write(&self) -> String {
        let forgotten = self.forgotten.iter().map(|Forgotten { token, had_ended }| {
            format!("{token} forgotten {}\n", u8::from(*had_ended))
        });
        let checkpoint = self.checkpoint.iter().map(|Checkpoint { token, number, text }| {
            format!("{token} checkpoint {number} {}\n", encode(text))
        });
        self.lines.iter().map(Line::write).chain(forgotten).chain(checkpoint).collect()
    }

    /// Merges another record in, as `lua/runs.lua` does.
    pub(crate) fn merge(&mut self, other: Runs) {
        self.forgotten = self.forgotten.max(other.forgotten);
        self.checkpoint = self.checkpoint.take().max(other.checkpoint);
        self.add(other.lines);
    }

    /// Merges lines in. A success or a newer run ends the checkpoint.
    pub(crate) fn add(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.lines.extend(lines);
        self.lines.sort_by_key(|line| Reverse((line.token, line.state)));
        self.lines.dedup_by_key(|line| line.token);
        let last_success = self.lines.iter().position(Line::is_success);
        let mut positions = 0..;
        self.lines.retain(|_| {
            positions.next().is_some_and(|at| at < MOST_RUNS || Some(at) == last_success)
        });
        let unfinished = self.lines.first().filter(|line| !line.is_success());
        self.checkpoint.take_if(|it| unfinished.is_none_or(|line| line.token != it.token));
    }

    pub(crate) fn newest_token(&self) -> u64 {
        self.lines.first().map_or(0, |line| line.token)
    }

    pub(crate) fn forgotten_token(&self) -> u64 {
        self.forgotten.map_or(0, |mark| mark.token)
    }

    pub(crate) fn is_forgotten(&self, line: &Line) -> bool {
        Some(Forgotten { token: line.token, had_ended: line.is_success() }) <= self.forgotten
    }

    /// Returns the newest success, unless it has been forgotten.
    pub(crate) fn last_success(&self) -> Option<&Line> {
        self.lines.iter().find(|line| line.is_success()).filter(|line| !self.is_forgotten(line))
    }

    /// Counts the newest runs in a row that have no success, are not forgotten and are `in_period`.
    /// Runs that were interrupted are left out.
    ///
    /// Old lines may have been dropped from the record, so each line also says how many failures
    /// came before it.
    pub(crate) fn failures(&self, in_period: impl Fn(&Line) -> bool) -> u32 {
        let counts =
            |line: &&Line| !line.is_success() && !self.is_forgotten(line) && in_period(line);
        let recent: Vec<_> = self.lines.iter().take_while(counts).collect();
        let mut count: u32 = 0;
        for line in recent.iter().rev() {
            if let Some((before, forgotten)) = line.failures()
                && forgotten == self.forgotten_token()
            {
                count = count.max(before);
            }
            if !line.is_interrupted() {
                count = count.saturating_add(1);
            }
        }
        count
    }

    /// Returns the time zone whose calendar the job follows.
    pub(crate) fn zone(&self) -> Option<&str> {
        self.lines.iter().find_map(Line::zone)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::format::reason::Reason;
    use crate::format::run::StoredState;

    const STORED: &str = "qlr2\n9 started 1f 5 6 0 0123456789abcdef0123456789abcdef 42 web-1\n\
        8 failed 1f 3 4 5 137 42 web-1 zone=Asia/Tokyo failures=4,6 reason=signal:9\n\
        7 succeeded a 1 2 3 - 7 web-2 later fields\n6 forgotten 1\n9 checkpoint 2 cm93IDUwMA\n";

    fn stored() -> Runs {
        Runs::parse(STORED.as_bytes()).unwrap()
    }

    #[test]
    fn a_stored_record_is_read_whole_and_written_back_as_it_was() {
        let (runs, ms) = (stored(), Duration::from_millis);
        let [_, failure, success] = &runs.lines[..] else { panic!("{runs:?}") };
        assert_eq!(failure.state, StoredState::Failed(ms(5), Some(137)));
        assert_eq!((failure.call, failure.asked, failure.start), (31, ms(3), ms(4)));
        assert_eq!((failure.reason(), runs.zone()), (Some(Reason::Signal(9)), Some("Asia/Tokyo")));
        assert_eq!(success.state, StoredState::Succeeded(ms(3), None));
        assert_eq!(success.process().unwrap().host, "web-2");
        assert_eq!(runs.checkpoint.as_ref().unwrap().text, "row 500");
        assert_eq!(runs.failures(|_| true), 6);
        assert_eq!(HEADERS[1].to_owned() + &runs.write(), STORED);
    }

    #[test]
    fn the_last_success_and_the_forgetting_outlast_any_number_of_failures() {
        let mut runs = stored();
        let failure = runs.lines[1].clone();
        runs.add((9..100).map(|token| Line { token, ..failure.clone() }));
        let tokens: Vec<_> = runs.lines.iter().map(|line| line.token).collect();
        assert_eq!(tokens, (80..100).rev().chain([7]).collect::<Vec<_>>());
        assert_eq!((runs.forgotten_token(), runs.checkpoint), (6, None));
    }

    #[test]
    fn a_run_that_was_under_way_when_the_job_was_forgotten_counts_only_if_it_succeeds() {
        let mut runs =
            Runs { forgotten: Some(Forgotten { token: 9, had_ended: false }), ..stored() };
        assert_eq!((runs.last_success(), runs.failures(|_| true)), (None, 0));
        runs.add([Line { token: 9, ..runs.lines[2].clone() }]);
        assert_eq!(runs.last_success().map(|line| line.token), Some(9));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_record_that_is_cut_inside_a_line_cannot_be_read(cut in 1..STORED.len()) {
            let text = &STORED[..cut];
            prop_assert_eq!(Runs::parse(text.as_bytes()).is_some(), text.ends_with('\n'));
        }

        #[test]
        fn any_text_comes_back_as_the_checkpoint(text in any::<String>()) {
            let runs = Runs { checkpoint: Some(Checkpoint { token: 9, number: 1, text }), ..stored() };
            let written = HEADERS[1].to_owned() + &runs.write();
            prop_assert_eq!(Runs::parse(written.as_bytes()), Some(runs));
        }
    }
}
