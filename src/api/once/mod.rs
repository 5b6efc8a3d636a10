//! Work that is done once.

/// The setters of a job, for a type that has its `Job` in this field.
macro_rules! job_settings {
    ($job:tt) => {
        /// Makes the work due again in each period, of 1 ms to 10 years. Default: it is done once.
        ///
        /// Periods count from 1970 in UTC, by the nodes' clocks, and a run belongs to the one in which
        /// its call began. A call that is early, by under a minute and under a tenth of the period,
        /// belongs to the coming one. For local calendar days, put the date in the name.
        pub fn per(mut self, period: std::time::Duration) -> Self {
            self.$job.period = Some(period);
            self
        }

        /// How long the record lasts after the last run, from a period to 10 years. Once it has gone,
        /// the work counts as not done. Default: 7 days or two periods, whichever is longer.
        pub fn keep(mut self, keep: std::time::Duration) -> Self {
            self.$job.keep = Some(keep);
            self
        }
    };
}

pub(crate) mod each;
pub(crate) mod one;
pub(crate) mod run;
