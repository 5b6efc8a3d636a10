//! Work that is done once.

/// The setters of a job, for a type that has its `Job` in this field.
macro_rules! job_setters {
    ($job:tt) => {
        /// Makes the work due again in each span of 1 ms to 10 years. Default: it is done once.
        ///
        /// The spans count from 1970 in UTC, by the nodes' clocks, and a run belongs to the one in which
        /// its call began. A call that is early, by under 30 s and under a tenth of the span, belongs
        /// to the coming one. For local days, and for weeks and months, use `every`.
        pub fn per(mut self, period: std::time::Duration) -> Self {
            self.$job.schedule = Some(crate::protocol::once::period::Schedule::Span(period));
            self
        }

        /// As [`per`](Self::per), for the days, weeks, months or years of the job's
        /// [time zone](Self::time_zone). It needs the feature `calendar`.
        #[cfg(feature = "calendar")]
        pub fn every(mut self, period: crate::api::once::calendar::Period) -> Self {
            self.$job.schedule = Some(period.schedule());
            self
        }

        /// The time zone of [`every`](Self::every), such as `Europe/London`. Default: the one in the
        /// job's record, where the first run puts that of its host. So all hosts agree.
        #[cfg(feature = "calendar")]
        pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
            self.$job.zone = Some(zone.into());
            self
        }

        /// Gives the work up once this many runs in one period have failed or were abandoned, on
        /// whichever hosts, until it is [forgotten](crate::Client::forget). Default: no limit.
        pub fn attempts(mut self, attempts: u32) -> Self {
            self.$job.attempts = Some(attempts);
            self
        }

        /// Ends the record this long after the last run, from a period to 10 years. The work then
        /// counts as not done. Default: the record has no end.
        pub fn keep(mut self, keep: std::time::Duration) -> Self {
            self.$job.keep = Some(keep);
            self
        }
    };
}

#[cfg(feature = "calendar")]
pub(crate) mod calendar;
pub(crate) mod each;
pub(crate) mod one;
pub(crate) mod progress;
mod records;
pub(crate) mod run;
pub(crate) mod summary;
mod workers;
