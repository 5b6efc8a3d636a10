//! The options of `run` and `each` that keep a record. The doc comments here are the help text.

use std::time::Duration;

use clap::{ArgGroup, Args};
use quorumlock::{Once, Period};

use super::values::{duration, period};
use crate::exit::Failure;

#[derive(Args)]
#[command(group = ArgGroup::new("recorded").args(["once", "once_per", "record"]).multiple(true).conflicts_with_all(["shared", "permits"]))]
pub struct RecordOptions {
    /// Skip the job, and exit 0, if it has succeeded before on any host
    #[arg(long)]
    once: bool,
    /// Always run the job, and keep a record for history and check
    #[arg(long)]
    record: bool,
    #[command(flatten)]
    due: DueOptions,
}

// These options say when a job is due, and for how long that is remembered.
#[derive(Args)]
pub struct DueOptions {
    /// Let it succeed once in each period, such as 1d, 1w, 1month, 3months or 1y of the calendar, or 90m
    #[arg(long, value_name = "PERIOD", value_parser = period)]
    pub once_per: Option<Period>,
    /// The calendar's time zone, such as Europe/London [default: the one in the job's record, else this host's]
    #[arg(long, value_name = "ZONE", requires = "once_per")]
    pub time_zone: Option<String>,
    /// Give up after N runs in this period that failed or were abandoned, on all hosts together
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub attempts: Option<u32>,
    /// How long the record lasts after the last run; then the job is due again [default: until it is forgotten]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub keep: Option<Duration>,
}

/// Applies the [`DueOptions`] to a `Once` or a `OnceEach`. It is a macro because the two have the
/// same setters but no trait in common.
macro_rules! with_due_options {
    ($job:expr, $due:expr) => {{
        let (mut job, due) = ($job, $due);
        if let Some(period) = due.once_per {
            job = job.every(period);
        }
        if let Some(zone) = &due.time_zone {
            job = job.time_zone(zone);
        }
        if let Some(attempts) = due.attempts {
            job = job.attempts(attempts);
        }
        if let Some(keep) = due.keep {
            job = job.keep(keep);
        }
        job
    }};
}
pub(crate) use with_due_options;

impl RecordOptions {
    fn skips_if_done(&self) -> bool {
        self.once || self.due.once_per.is_some()
    }

    pub fn keeps_record(&self) -> Result<bool, Failure> {
        let keeps_record = self.skips_if_done() || self.record;
        if !keeps_record && (self.due.keep.is_some() || self.due.attempts.is_some()) {
            return Err(Failure::usage(
                "--keep and --attempts need a record: add --once, --once-per or --record",
            ));
        }
        Ok(keeps_record)
    }

    pub fn apply(&self, job: Once) -> Once {
        with_due_options!(if self.skips_if_done() { job } else { job.record_only() }, &self.due)
    }
}
