//! `--once-per` by the calendar, on a server whose clock the test sets.

use std::time::UNIX_EPOCH;

use quorumlock::testing::Server;

use super::*;
use crate::support::clock::Clock;

struct Calendar {
    host: Host,
    server: Server,
    clock: Clock,
}

impl Calendar {
    fn new() -> Calendar {
        let clock = Clock::new();
        let server = clock.start();
        Calendar { host: Host::new(vec![server.url()]), server, clock }
    }

    /// Sets the server's clock to a `time` in UTC, such as `2091-01-31 23:00`.
    fn set(&self, time: &str) {
        let then = self.host.shell(&format!("date -u -d '{time}' +%s")).quiet();
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        self.clock.set(then.trim().parse::<i64>().unwrap() - now, &self.server);
    }

    /// Whether the job runs when a host in `zone` offers it at `time`.
    fn runs(&self, time: &str, zone: &str, options: &str) -> bool {
        self.set(time);
        self.host.shell(&format!("TZ={zone} qlock run {options} -- echo ran")).quiet() == "ran\n"
    }
}

#[test]
fn months_are_the_calendars_and_weeks_begin_on_monday() {
    let calendar = Calendar::new();
    let monthly = ["2035-01-01 02:00", "2035-01-03 02:00", "2035-01-31 23:00", "2035-02-01 02:00"];
    let ran = monthly.map(|time| calendar.runs(time, "UTC", "monthly --once-per 1month"));
    assert_eq!(ran, [true, false, false, true]);
    // These are a Wednesday, a Thursday, a Sunday and a Monday.
    let weekly = ["2035-02-07 02:00", "2035-02-08 02:00", "2035-02-11 23:00", "2035-02-12 02:00"];
    let ran = weekly.map(|time| calendar.runs(time, "UTC", "weekly --once-per 1w"));
    assert_eq!(ran, [true, false, false, true]);
}

#[test]
fn hosts_follow_the_time_zone_that_is_given_or_else_the_one_on_record() {
    let calendar = Calendar::new();
    // Midnight in Tokyo is 15:00 in UTC.
    let runs = |time, zone| calendar.runs(time, zone, "job --once-per 1d");
    assert!(runs("2035-01-01 16:00", "Asia/Tokyo"));
    assert!(!runs("2035-01-02 01:00", "UTC"));
    assert!(runs("2035-01-02 16:00", "UTC"));
    assert_eq!(calendar.host.run("jobs --json").json()[0]["time_zone"], "Asia/Tokyo");

    let runs = |time| calendar.runs(time, "UTC", "given --once-per 1d --time-zone Asia/Tokyo");
    assert_eq!(["2035-01-03 14:00", "2035-01-03 16:00"].map(runs), [true, true]);
}

#[test]
fn a_list_is_due_again_in_the_next_month_and_an_item_has_fresh_attempts() {
    let calendar = Calendar::new();
    let options = "bill --once-per 1month --time-zone UTC --attempts 1";
    for time in ["2035-01-01 02:00", "2035-01-31 02:00", "2035-02-01 02:00"] {
        calendar.set(time);
        calendar.host.each(options, "echo $1 >>log; [ $1 = good ]", "good\nbad\n").end().exits(1);
    }
    assert_eq!(calendar.host.sorted("log"), ["bad", "bad", "good", "good"]);
}

#[test]
fn a_success_from_when_the_clocks_were_days_ahead_leaves_the_job_due_and_fails_the_check() {
    let calendar = Calendar::new();
    assert!(calendar.runs("2035-01-09 12:00", "UTC", "job --once-per 1d"));
    calendar.set("2035-01-02 12:00");
    let check = calendar.host.run("check job --max-age 26h");
    mentions(&check.out, "in the future");
    check.exits(1);
    assert!(calendar.runs("2035-01-02 12:00", "UTC", "job --once-per 1d"));
    mentions(calendar.host.run("check job --max-age 26h").quiet(), "OK");
}
