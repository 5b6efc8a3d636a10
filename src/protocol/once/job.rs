//! When a job counts as done.

use std::time::Duration;

use crate::format::runs::Runs;
use crate::protocol::error::Error;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const USUAL_KEEP: Duration = DAY.saturating_mul(7);
const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = DAY.saturating_mul(3660);
/// A start that is this much early, and a tenth of the period at most, belongs to the coming period.
const EARLY: Duration = Duration::from_secs(60);

/// What the user has said of a job.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Job {
    pub(crate) period: Option<Duration>,
    pub(crate) keep: Option<Duration>,
    /// Whether it runs even if it is done.
    pub(crate) is_repeated: bool,
}

impl Job {
    pub(crate) fn check(&self) -> Result<(), Error> {
        for (what, span) in
            [("the period", self.period), ("the time to keep the record", self.keep)]
        {
            if let Some(span) = span.filter(|span| !(SHORTEST..=LONGEST).contains(span)) {
                let message = format!("{what} is {span:?}, and it must be from 1 ms to 10 years");
                return Err(Error::config(message));
            }
        }
        match (self.period, self.keep) {
            (Some(period), Some(keep)) if keep < period => Err(Error::config(format!(
                "a record that is kept for {keep:?} would be gone within its period of {period:?}"
            ))),
            _ => Ok(()),
        }
    }

    /// How long the record lasts after a run.
    pub(super) fn keep(&self) -> Duration {
        match (self.keep, self.period) {
            // It covers a run that started early, too.
            (Some(keep), Some(period)) => keep.max(period + earliness(period)),
            (Some(keep), None) => keep,
            (None, period) => USUAL_KEEP.max(2 * period.unwrap_or_default()),
        }
    }

    /// Whether a call that began at `asked`, since 1970, has nothing left to do.
    ///
    /// A run counts for the period in which its call began, however long it waited or worked.
    pub(super) fn is_done(&self, runs: &Runs, asked: Duration) -> bool {
        // The record has whole milliseconds.
        let number = |time: Duration| {
            self.period.map(|period| {
                (time.as_millis() + earliness(period).as_millis()) / period.as_millis()
            })
        };
        let mut successes = runs.0.iter().filter(|line| line.is_success());
        !self.is_repeated && successes.any(|line| number(line.asked) >= number(asked))
    }
}

fn earliness(period: Duration) -> Duration {
    EARLY.min(period / 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a success that was asked for at `first` settles a call at `second`, both in seconds.
    fn settles(period: Option<u64>, first: u64, second: u64) -> bool {
        let runs = Runs::parse(format!("qlr1\n1 succeeded 0 {first}000 0 0 - 1 host\n").as_bytes());
        let job = Job { period: period.map(Duration::from_secs), ..Job::default() };
        job.is_done(&runs.unwrap(), Duration::from_secs(second))
    }

    #[test]
    fn a_start_that_is_a_little_early_belongs_to_the_coming_period() {
        let day = DAY.as_secs();
        let calls = [day, 2 * day - 61, 2 * day - 59, 2 * day];
        assert_eq!(calls.map(|call| settles(Some(day), day, call)), [true, true, false, false]);
        assert_eq!(calls.map(|call| settles(Some(day), 2 * day - 1, call)), [true; 4]);
        assert_eq!([113, 115].map(|call| settles(Some(60), 60, call)), [true, false]);
        assert!(settles(None, 1, 1000 * day));
    }

    #[test]
    fn a_record_lasts_a_week_or_two_periods() {
        let keep = |days: u32| Job { period: Some(DAY * days), ..Job::default() }.keep();
        assert_eq!([Job::default().keep(), keep(1), keep(30)], [DAY * 7, DAY * 7, DAY * 60]);
    }
}
