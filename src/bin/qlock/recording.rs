//! The options of `run` and `each` that keep a record. The doc comments here are the help text.

use std::time::Duration;

use clap::{ArgGroup, Args};
use quorumlock::{Once, Period};

use crate::exit::Failure;
use crate::usage::{duration, period};

#[derive(Args)]
#[command(group = ArgGroup::new("recorded").args(["once", "once_per", "record"]).multiple(true).conflicts_with_all(["shared", "permits"]))]
pub struct Recording {
    /// Skip the job, and exit 0, if it has succeeded before on any host
    #[arg(long)]
    once: bool,
    /// Always run the job, and keep a record for history and check
    #[arg(long)]
    record: bool,
    #[command(flatten)]
    rules: Rules,
}

// When a job is due, and for how long that is remembered.
#[derive(Args)]
pub struct Rules {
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

/// Gives the [`Rules`] to a `Once` or a `OnceEach`.
macro_rules! ruled {
    ($job:expr, $rules:expr) => {{
        let (mut job, rules) = ($job, $rules);
        if let Some(period) = rules.once_per {
            job = job.every(period);
        }
        if let Some(zone) = &rules.time_zone {
            job = job.time_zone(zone);
        }
        if let Some(attempts) = rules.attempts {
            job = job.attempts(attempts);
        }
        if let Some(keep) = rules.keep {
            job = job.keep(keep);
        }
        job
    }};
}
pub(crate) use ruled;

impl Recording {
    fn skips(&self) -> bool {
        self.once || self.rules.once_per.is_some()
    }

    pub fn is_wanted(&self) -> Result<bool, Failure> {
        let is_wanted = self.skips() || self.record;
        if !is_wanted && (self.rules.keep.is_some() || self.rules.attempts.is_some()) {
            return Err(Failure::usage(
                "--keep and --attempts need a record: add --once, --once-per or --record",
            ));
        }
        Ok(is_wanted)
    }

    pub fn apply(&self, job: Once) -> Once {
        ruled!(if self.skips() { job } else { job.record_only() }, &self.rules)
    }
}
