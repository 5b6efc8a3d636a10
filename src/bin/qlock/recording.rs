//! The options of `run` that keep a record. The doc comments here are the help text.

use std::time::Duration;

use clap::{ArgGroup, Args};
use quorumlock::Once;

use crate::usage::duration;

#[derive(Args)]
#[command(group = ArgGroup::new("recorded").multiple(true).conflicts_with_all(["shared", "permits"]))]
pub struct Recording {
    /// Skip the job, and exit 0, if it has succeeded before on any host
    #[arg(long, group = "recorded")]
    once: bool,
    /// The same within each period, counted from 1970 in UTC
    #[arg(long, group = "recorded", value_name = "DURATION", value_parser = duration)]
    once_per: Option<Duration>,
    /// Always run the job, and keep a record for history and check
    #[arg(long, group = "recorded")]
    record: bool,
    /// How long the record lasts after the last run [default: 7 days or two periods, whichever is longer]
    #[arg(long, requires = "recorded", value_name = "DURATION", value_parser = duration)]
    keep: Option<Duration>,
}

impl Recording {
    fn skips(&self) -> bool {
        self.once || self.once_per.is_some()
    }

    pub fn is_wanted(&self) -> bool {
        self.skips() || self.record
    }

    pub fn apply(&self, job: Once) -> Once {
        let job = if self.skips() { job } else { job.record_only() };
        self.keep.into_iter().fold(self.once_per.into_iter().fold(job, Once::per), Once::keep)
    }
}
