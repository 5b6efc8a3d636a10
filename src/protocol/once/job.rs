//! What a job's record means for a call: whether the job is done, and where a new run begins.

use std::time::Duration;

use super::period::{Periods, Schedule};
use crate::format::run::Line;
use crate::format::runs::Runs;
use crate::protocol::error::Error;

const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_secs(3660 * 24 * 60 * 60);
/// A run that lies further in the future than this was recorded while the clocks were wrong.
pub(super) const FAR_AHEAD: Duration = Duration::from_secs(60 * 60);

/// What the user has said of a job.
#[derive(Clone, Debug, Default)]
pub(crate) struct Job {
    pub(crate) schedule: Option<Schedule>,
    pub(crate) zone: Option<String>,
    pub(crate) keep: Option<Duration>,
    pub(crate) attempts: Option<u32>,
    /// Whether it runs even if it is done.
    pub(crate) runs_even_if_done: bool,
    /// How many bytes at the start of its name are the name of its list.
    pub(crate) list_length: Option<usize>,
}

/// A job that is still to do, as its record shows it.
pub(super) struct Due {
    pub(super) runs: Runs,
    /// The time that decides the new run's period.
    pub(super) asked: Duration,
    /// How many attempts in that period have failed or were abandoned.
    pub(super) failures: u32,
    pub(super) zone: Option<String>,
}

impl Due {
    /// Whether the newest run has no result yet, so that it is either under way or abandoned.
    pub(super) fn may_be_running(&self) -> bool {
        self.runs.lines.first().is_some_and(|line| line.holder().is_some())
    }
}

impl Job {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let period = self.schedule.as_ref().map(|schedule| schedule.lengths()[0]);
        for (what, span) in [("the period", period), ("the time to keep the record", self.keep)] {
            if let Some(span) = span.filter(|span| !(SHORTEST..=LONGEST).contains(span)) {
                let message = format!("{what} is {span:?}, and it must be from 1 ms to 10 years");
                return Err(Error::config(message));
            }
        }
        if let Some((period, keep)) = period.zip(self.keep).filter(|(period, keep)| keep < period) {
            return Err(Error::config(format!(
                "a record that is kept for {keep:?} would be gone within its period of {period:?}"
            )));
        } else if self.attempts == Some(0) {
            return Err(Error::config("the limit on attempts is 0, so the job could never run"));
        } else if self.zone.is_some() && !matches!(self.schedule, Some(Schedule::Calendar(_))) {
            return Err(Error::config(
                "a time zone is given, but the job has no period of whole days, weeks, months or years",
            ));
        }
        self.periods(None).map(drop)
    }

    /// Returns how long the record lasts after a run, or `None` for ever. It lasts at least to the
    /// end of the run's period, even if the run started early.
    pub(super) fn keep(&self) -> Option<Duration> {
        let period = self.schedule.as_ref().map(|it| it.lengths()[1] + it.earliness());
        Some(self.keep?.max(period.unwrap_or_default()))
    }

    /// Returns what is to do `now` for a call that began at `asked`, or `None` if the job is done.
    /// Both times are since 1970.
    ///
    /// A run counts for the period in which its call began, however long it waited or worked.
    pub(super) fn due(
        &self,
        mut runs: Runs,
        asked: Duration,
        now: Duration,
    ) -> Result<Option<Due>, Error> {
        let Periods { zone, number } = self.periods(runs.zone())?;
        // A call that has waited while a run of the next period began belongs to that period too.
        let newest = runs.lines.first().map(|line| line.asked).filter(|newest| *newest <= now);
        let asked = newest.filter(|newest| number(*newest) > number(asked)).unwrap_or(asked);
        let period = number(asked);
        let in_period = |line: &Line| number(line.asked) == period;
        let settles = |success: &Line| {
            in_period(success)
                || (number(success.asked) > period && success.asked <= now + FAR_AHEAD)
        };
        if !self.runs_even_if_done && runs.last_success().is_some_and(settles) {
            return Ok(None);
        }
        // The work of another period is not to be resumed.
        if !runs.lines.first().is_some_and(in_period) {
            runs.checkpoint = None;
        }
        let zone = zone.or_else(|| runs.zone().map(str::to_owned));
        Ok(Some(Due { failures: runs.failures(in_period), runs, asked, zone }))
    }

    fn periods(&self, recorded_zone: Option<&str>) -> Result<Periods, Error> {
        match &self.schedule {
            Some(schedule) => schedule.periods(self.zone.as_deref(), recorded_zone),
            None => Ok(Periods::only_one()),
        }
    }

    /// Whether a call at `now` would skip the job, if this were its record.
    #[cfg(test)]
    pub(crate) fn is_done(&self, record: &str, now: Duration) -> bool {
        self.due(Runs::parse(record.as_bytes()).unwrap(), now, now).unwrap().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u64 = 24 * 60 * 60;

    fn every(seconds: u64) -> Job {
        Job { schedule: Some(Schedule::Span(Duration::from_secs(seconds))), ..Job::default() }
    }

    /// Whether successes that were asked for at these times, newest first, settle a call at `now`.
    fn settles(job: &Job, successes: &[u64], now: u64) -> bool {
        let line = |(at, time)| format!("{} succeeded 0 {time}000 0 0 - 1 host\n", 9 - at);
        let lines: String = successes.iter().enumerate().map(line).collect();
        job.is_done(&format!("qlr1\n{lines}"), Duration::from_secs(now))
    }

    #[test]
    fn a_start_that_is_a_little_early_belongs_to_the_coming_period() {
        let calls = [DAY, 2 * DAY - 31, 2 * DAY - 29, 2 * DAY];
        assert_eq!(calls.map(|at| settles(&every(DAY), &[DAY], at)), [true, true, false, false]);
        assert!(settles(&every(DAY), &[2 * DAY - 1], 2 * DAY + 5));
        assert_eq!([113, 115].map(|at| settles(&every(60), &[60], at)), [true, false]);
        assert!(settles(&Job::default(), &[1], 1000 * DAY));
    }

    #[test]
    fn a_success_from_a_clock_that_was_far_ahead_counts_for_nothing() {
        let daily = every(DAY);
        assert!(settles(&daily, &[2 * DAY], 2 * DAY - 3000));
        assert!(!settles(&daily, &[2 * DAY], 2 * DAY - 4000));
        assert!(!settles(&daily, &[DAY, 5 * DAY], 5 * DAY));
        assert!(settles(&Job::default(), &[5 * DAY], DAY));
    }

    #[test]
    fn a_record_lasts_for_ever_or_at_least_to_the_end_of_its_period() {
        let day = Duration::from_secs(DAY);
        assert_eq!([Job::default().keep(), every(DAY).keep()], [None; 2]);
        assert_eq!(
            Job { keep: Some(day), ..every(DAY) }.keep(),
            Some(day + Duration::from_secs(30))
        );
    }
}
