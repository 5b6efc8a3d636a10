//! The system's two clocks. The monotonic clock keeps counting while the machine sleeps, because
//! leases run out meanwhile too. The wall clock tells the date.

use std::sync::{Condvar, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use crate::moment::Moment;

/// A long wait is taken in steps of this length, because the system's timed waits do not count the
/// time for which the machine is suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(crate) fn now() -> Moment {
    Moment::ORIGIN + uptime()
}

/// Returns the time from now to `moment`, or zero if it has passed.
pub(crate) fn until(moment: Moment) -> Duration {
    moment.since(now())
}

pub(crate) fn has_passed(moment: Moment) -> bool {
    now() >= moment
}

/// Waits for a signal, at most until `deadline`. It may return early.
pub(crate) fn wait<'a, T>(
    signal: &Condvar,
    guard: MutexGuard<'a, T>,
    deadline: Moment,
) -> MutexGuard<'a, T> {
    if deadline == Moment::NEVER {
        return signal.wait(guard).unwrap_or_else(PoisonError::into_inner);
    }
    let woken = signal.wait_timeout(guard, until(deadline).min(LONGEST_SLEEP));
    woken.unwrap_or_else(PoisonError::into_inner).0
}

/// Reads the monotonic clock. It does not use `std::time::Instant`, which stands still during a
/// suspend on Linux and macOS.
#[cfg(unix)]
fn uptime() -> Duration {
    use rustix::time::{ClockId, clock_gettime};

    #[cfg(any(target_os = "linux", target_os = "android"))]
    const CLOCK: ClockId = ClockId::Boottime;
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    const CLOCK: ClockId = ClockId::Monotonic;

    Duration::try_from(clock_gettime(CLOCK)).unwrap_or_default()
}

#[cfg(not(unix))]
fn uptime() -> Duration {
    use std::{sync::LazyLock, time::Instant};

    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// Returns the wall clock as the time since 1970. That clock can jump, so no guard's validity
/// depends on it.
pub(crate) fn wall() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
