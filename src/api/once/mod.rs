//! Jobs, which are pieces of work that should succeed once however many callers try them.
//!
//! A *run* is one try at a job, made under the lock of the job's name. The nodes keep a *record* of
//! each job's runs, from which later callers learn that it is done.

/// Writes the setters of a job, for a type whose `change_job` returns its `Job`.
macro_rules! job_setters {
    () => {
        /// Makes the job due again in each `period`, which is from 1 ms to 10 years. Default: the
        /// job is done only once.
        ///
        /// Periods are counted from 1970 in UTC, by the nodes' clocks. A run belongs to the period
        /// in which its call began, unless a run of a later period begins while it waits.
        ///
        /// A host's clock may be a little fast, so a call that comes just before a period begins
        /// belongs to that coming period. It may be early by up to 30 s or a tenth of the period,
        /// whichever is less. For local days, and for weeks and months, use `every`.
        pub fn per(mut self, period: std::time::Duration) -> Self {
            self.change_job().schedule =
                Some(crate::protocol::once::period::Schedule::Span(period));
            self
        }

        /// Makes the job due again as [`per`](Self::per) does, but by the days, weeks, months or
        /// years of the job's [time zone](Self::time_zone). It needs the feature `calendar`.
        #[cfg(feature = "calendar")]
        pub fn every(mut self, period: crate::api::once::calendar::Period) -> Self {
            self.change_job().schedule = Some(period.schedule());
            self
        }

        /// Sets the time zone for [`every`](Self::every), such as `Europe/London`.
        ///
        /// By default the job uses the zone in its record. The first run stores its own host's zone
        /// there, so that all hosts agree.
        #[cfg(feature = "calendar")]
        pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
            self.change_job().zone = Some(zone.into());
            self
        }

        /// Gives the job up once this many runs in one period have failed or were abandoned, on
        /// whichever hosts. [`Client::forget`](crate::Client::forget) gives it fresh attempts.
        /// Default: no limit.
        pub fn attempts(mut self, attempts: u32) -> Self {
            self.change_job().attempts = Some(attempts);
            self
        }

        /// Makes the job's record expire this long after the last run. The job then counts as not
        /// done. The time must be at least one period, and at most 10 years. Default: the record
        /// never expires.
        pub fn keep(mut self, keep: std::time::Duration) -> Self {
            self.change_job().keep = Some(keep);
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
