//! A clock that all processes of a machine share, so that they can send each other deadlines.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A timed wait does not count the time for which the machine sleeps, so a process that keeps a
/// deadline reads the clock at least this often.
pub const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// Returns the time since the machine started, including the time for which it has slept.
pub fn now() -> Duration {
    #[cfg(target_os = "linux")]
    const CLOCK: ClockId = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: ClockId = ClockId::Monotonic;
    Duration::try_from(clock_gettime(CLOCK)).unwrap_or_default()
}

/// Returns a time in the form in which it is sent to another process.
pub fn nanos(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}
