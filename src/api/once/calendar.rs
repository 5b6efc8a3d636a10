//! Periods that follow the calendar of a time zone.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::{Date, date};
use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::api::settings::fields::ClientSettings;
use crate::api::settings::text::has_ambiguous_unit;
use crate::protocol::error::Error;
use crate::protocol::once::period::{Calendar, Periods, Schedule};
use crate::text::printable;

const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = HOUR.saturating_mul(24);
/// Days are counted from a Monday, so that seven of them are a week.
const MONDAY: Date = date(1969, 12, 29);

/// How often a job is due, for [`Once::every`](crate::Once::every). It needs the feature
/// `calendar`.
///
/// Days, weeks, months and years begin at midnight in the job's
/// [time zone](crate::Once::time_zone).
///
/// ```
/// use quorumlock::Period;
///
/// assert_eq!("3months".parse::<Period>()?, Period::months(3));
/// assert_eq!("168h".parse::<Period>()?, Period::weeks(1));
/// # Ok::<(), quorumlock::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Period(Length);

/// A period's length, either as a fixed time or by the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Length {
    Span(Duration),
    Dates(Dates),
}

/// A number of calendar days or months. Weeks and years are multiples of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Dates {
    Days(u32),
    Months(u32),
}

impl Period {
    /// Makes a period of `count` calendar days. A day on which summer time begins or ends is
    /// shorter or longer than 24 hours.
    pub const fn days(count: u32) -> Period {
        Period(Length::Dates(Dates::Days(count)))
    }

    /// Makes a period of `count` weeks, which begin on Monday.
    pub const fn weeks(count: u32) -> Period {
        Period::days(count.saturating_mul(7))
    }

    /// Makes a period of `count` months. They are counted from January, so that three make a
    /// quarter.
    pub const fn months(count: u32) -> Period {
        Period(Length::Dates(Dates::Months(count)))
    }

    /// Makes a period of `count` years.
    pub const fn years(count: u32) -> Period {
        Period::months(count.saturating_mul(12))
    }

    pub(super) fn schedule(self) -> Schedule {
        match self.0 {
            Length::Span(span) => Schedule::Span(span),
            Length::Dates(dates) => Schedule::Calendar(Arc::new(dates)),
        }
    }
}

/// A duration of whole days becomes that many calendar days. Any other is counted from 1970, as for
/// [`Once::per`](crate::Once::per).
impl From<Duration> for Period {
    fn from(span: Duration) -> Period {
        match u32::try_from(span.as_secs() / DAY.as_secs()) {
            Ok(days) if span == DAY * days => Period::days(days),
            _ => Period(Length::Span(span)),
        }
    }
}

/// Reads `1d`, `1w`, `1month`, `3months`, `1y`, or a duration such as `90m`.
impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Period, Error> {
        let refusal =
            |why: &str| Error::config(format!("the period \"{}\" {why}", printable(text)));
        let in_months = |unit: &str| match &*unit.to_ascii_lowercase() {
            "mo" | "month" | "months" => Some(1),
            "y" | "yr" | "yrs" | "year" | "years" => Some(12_u32),
            _ => None,
        };
        let mut units = text.split(|letter: char| !letter.is_alphabetic());
        if has_ambiguous_unit(text) {
            return Err(refusal("is ambiguous: write m for minutes, or month for months"));
        } else if !units.any(|unit| in_months(unit).is_some()) {
            let form = "is not like 1d, 1w, 1month, 3months, 1y or 90m";
            return ClientSettings::parse_duration(text)
                .map(Period::from)
                .ok_or_else(|| refusal(form));
        }
        let (count, unit) =
            text.trim().split_at(text.trim().find(char::is_alphabetic).unwrap_or(0));
        match (count.trim().parse::<u32>(), in_months(unit)) {
            (Ok(count), Some(months)) => Ok(Period::months(count.saturating_mul(months))),
            _ => Err(refusal("must be a whole number of months or of years, such as 18months")),
        }
    }
}

impl Dates {
    /// Returns the number of the period that `day` is in. Two days are in the same period if their
    /// numbers are equal.
    fn period_number(self, day: Date) -> i64 {
        let (ordinal, count) = match self {
            Dates::Days(count) => (day.duration_since(MONDAY).as_hours() / 24, count),
            Dates::Months(count) => {
                (i64::from(day.year()) * 12 + i64::from(day.month()) - 1, count)
            }
        };
        ordinal.div_euclid(count.max(1).into())
    }
}

impl Calendar for Dates {
    fn lengths(&self) -> [Duration; 2] {
        let (least, most) = match *self {
            Dates::Days(count) => (DAY * count, DAY * count),
            Dates::Months(count) => (28 * DAY * count, 31 * DAY * count),
        };
        // The end of summer time makes a day longer, in some places by two hours.
        [least, most + 2 * HOUR]
    }

    fn periods(&self, given: Option<&str>, recorded: Option<&str>) -> Result<Periods, Error> {
        let zone = match given.or(recorded) {
            Some(name) => find_zone(name)?,
            None => TimeZone::system(),
        };
        // A zone has no name if the host only has a copy of its file, and then none is recorded.
        let name = DateTimePrinter::new().time_zone_to_string(&zone).ok();
        let name = if zone.is_unknown() { Some("UTC".into()) } else { name };
        let dates = *self;
        let number = move |time: Duration| {
            let time = SignedDuration::try_from(time).and_then(Timestamp::from_duration);
            dates.period_number(zone.to_datetime(time.unwrap_or(Timestamp::MAX)).date())
        };
        Ok(Periods { zone: name, number: Box::new(number) })
    }
}

fn find_zone(name: &str) -> Result<TimeZone, Error> {
    DateTimeParser::new().parse_time_zone(name.trim()).map_err(|_| {
        let name = printable(name);
        Error::config(format!(
            "the time zone \"{name}\" is not known: give one such as Europe/London or UTC"
        ))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::once::job::Job;

    /// Summer time begins at midnight in some of these, and shifts the clock by 30 minutes or two
    /// hours in others.
    const ZONES: [&str; 8] = [
        "Europe/London",
        "America/New_York",
        "America/Havana",
        "America/Santiago",
        "Asia/Beirut",
        "Africa/Cairo",
        "Australia/Lord_Howe",
        "Antarctica/Troll",
    ];

    /// A job, and the record of its last success.
    struct Fleet(Job, String);

    impl Fleet {
        fn new(period: &str, zone: &str) -> Fleet {
            let schedule = Some(period.parse::<Period>().unwrap().schedule());
            Fleet(Job { schedule, zone: Some(zone.into()), ..Job::default() }, String::new())
        }

        fn runs_at(&mut self, time: Timestamp) -> bool {
            let is_due = !self.0.is_done(&self.1, time.as_duration().unsigned_abs());
            if is_due {
                self.1 = format!("qlr2\n1 succeeded 0 {} 0 0 - 1 host\n", time.as_millisecond());
            }
            is_due
        }
    }

    /// Tries a job at each midnight of 2031 in Tokyo, and returns the days on which it runs.
    fn days_run(period: &str) -> Vec<Date> {
        let mut fleet = Fleet::new(period, "asia/tokyo");
        let days = date(2031, 1, 1).series(jiff::Span::new().days(1)).take(365);
        days.filter(|day| fleet.runs_at(day.in_tz("Asia/Tokyo").unwrap().timestamp())).collect()
    }

    #[test]
    fn weeks_begin_on_monday_and_months_and_quarters_on_their_first_day() {
        let firsts =
            |step| (1..=12).step_by(step).map(|month| date(2031, month, 1)).collect::<Vec<_>>();
        assert_eq!(["1month", "3months", "1y"].map(days_run), [1, 3, 12].map(firsts));
        let weekly = days_run("1w");
        assert_eq!(weekly.len(), 53);
        assert!(weekly[1..].iter().all(|day| day.weekday() == jiff::civil::Weekday::Monday));
    }

    #[test]
    fn a_period_is_read_as_people_type_it() {
        let same = [["1d", "24h"], ["1 Day", "86400"], ["7d", "1W"], ["1y", " 12 Months "]];
        for [one, other] in same {
            assert_eq!(one.parse::<Period>().unwrap(), other.parse().unwrap());
        }
        assert_eq!("36h".parse::<Period>().unwrap(), Period(Length::Span(36 * HOUR)));
        for text in ["1M", "1h 5M", "1.5months", "1month 2d", "month", "", "-1d", "ü"] {
            assert!(text.parse::<Period>().unwrap_err().is_config(), "{text}");
        }
    }

    #[test]
    fn a_zone_that_is_given_comes_before_the_recorded_one_and_its_name_reads_back() {
        let name =
            |given, recorded| Dates::Days(1).periods(given, recorded).map(|it| it.zone.unwrap());
        assert_eq!(name(Some("asia/tokyo"), Some("UTC")).unwrap(), "Asia/Tokyo");
        for zone in ["Asia/Tokyo", "UTC", "+05:30", "EST5EDT,M3.2.0,M11.1.0"] {
            assert_eq!(name(None, Some(zone)).unwrap(), zone);
        }
        assert!(name(Some("Mars/Olympus"), None).unwrap_err().is_config());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded() })]

        /// Two hosts have the same crontab line, and their clocks are up to 5 s off.
        #[test]
        fn a_daily_line_runs_exactly_once_on_each_day_that_has_its_minute_once(
            zone in proptest::sample::select(&ZONES[..]),
            minute in prop_oneof![0..1440_i32, 0..3, 1437..1440, 25..185],
            seed in any::<u64>(),
        ) {
            let (mut fleet, mut dice) = (Fleet::new("1d", zone), fastrand::Rng::with_seed(seed));
            let zone = TimeZone::get(zone).unwrap();
            for day in date(2027, 1, 1).series(jiff::Span::new().days(1)).take(4 * 365 + 1) {
                let line = day.at((minute / 60) as i8, (minute % 60) as i8, 0, 0);
                let time = zone.to_ambiguous_timestamp(line);
                let Ok(time) = time.unambiguous() else { continue };
                let hosts = [(); 2].map(|()| time + SignedDuration::from_millis(dice.i64(-5000..5000)));
                prop_assert_eq!(hosts.map(|start| fleet.runs_at(start)), [true, false], "{}", line);
            }
        }
    }
}
