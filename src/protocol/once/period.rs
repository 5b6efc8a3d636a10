//! Dividing time into periods, in each of which a job is due once.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use crate::protocol::error::Error;

/// A start that is up to this much early, and a tenth of the period at most, belongs to the coming
/// period. It is not a whole minute, because cron starts its jobs on whole minutes.
const EARLY: Duration = Duration::from_secs(30);

/// How a job's time is divided.
#[derive(Clone, Debug)]
pub(crate) enum Schedule {
    /// The periods are equal spans, counted from 1970.
    Span(Duration),
    #[allow(dead_code, reason = "only the feature `calendar` makes one")]
    Calendar(Arc<dyn Calendar>),
}

/// Days or months in a time zone. The protocol reads no database of zones, so it is given this.
pub(crate) trait Calendar: Debug + Send + Sync {
    /// The least and the most that one period lasts.
    fn lengths(&self) -> [Duration; 2];

    /// Returns the periods in the zone that the user has `given`, or else in the one that is
    /// `recorded`, or else in the host's.
    fn periods(&self, given: Option<&str>, recorded: Option<&str>) -> Result<Periods, Error>;
}

/// Numbers the periods in order.
pub(crate) struct Periods {
    /// The zone to record, if they depend on one and it has a name.
    pub(crate) zone: Option<String>,
    /// The number of the period that a time since 1970 lies in.
    pub(crate) number: Box<dyn Fn(Duration) -> i64>,
}

impl Schedule {
    /// The least and the most that one period lasts.
    pub(super) fn lengths(&self) -> [Duration; 2] {
        match self {
            Schedule::Span(span) => [*span; 2],
            Schedule::Calendar(calendar) => calendar.lengths(),
        }
    }

    pub(super) fn earliness(&self) -> Duration {
        EARLY.min(self.lengths()[0] / 10)
    }

    /// Gives each time the number of the period that a start at that time belongs to.
    pub(super) fn periods(
        &self,
        given: Option<&str>,
        recorded: Option<&str>,
    ) -> Result<Periods, Error> {
        let Periods { zone, number } = match *self {
            Schedule::Calendar(ref calendar) => calendar.periods(given, recorded)?,
            Schedule::Span(span) => Periods {
                zone: None,
                number: Box::new(move |time| (time.as_millis() / span.as_millis()) as i64),
            },
        };
        // A record has whole milliseconds.
        let early = Duration::from_millis(self.earliness().as_millis() as u64);
        Ok(Periods { zone, number: Box::new(move |time| number(time + early)) })
    }
}

impl Periods {
    /// Makes a single endless period, for a job that is done once and for all.
    pub(super) fn only_one() -> Periods {
        Periods { zone: None, number: Box::new(|_| 0) }
    }
}
