//! Policies that say how often a waiting call tries for a lock, and when it gives up.

use std::sync::Arc;
use std::time::Duration;

/// A rule for what a waiting call does after an attempt has failed: pause and try again, or give
/// up.
///
/// One policy serves any number of calls at once, so it is told how far each call has got. The
/// deadline of `try_lock_for` or `try_lock_until` cuts any pause short.
///
/// The nodes wake a waiter when its turn comes, so it may win the lock in the middle of a pause. A
/// waiter that can be woken does not need to poll. So when its pause ends, it sends no request, and
/// just counts one more failed attempt. The last attempt that the policy allows is always sent.
///
/// ```
/// use std::time::Duration;
///
/// /// Tries every 100 ms, for a minute.
/// struct Steady;
///
/// impl quorumlock::RetryPolicy for Steady {
///     fn pause(&self, _failures: u32, waited: Duration) -> Option<Duration> {
///         (waited < Duration::from_secs(60)).then_some(Duration::from_millis(100))
///     }
/// }
/// ```
pub trait RetryPolicy: Send + Sync + 'static {
    /// Returns the pause before the next attempt, or `None` to give up with the last attempt's
    /// error.
    ///
    /// `failures` is 1 after the first attempt. `waited` is the time since the call began.
    fn pause(&self, failures: u32, waited: Duration) -> Option<Duration>;
}

impl<T: RetryPolicy + ?Sized> RetryPolicy for Box<T> {
    fn pause(&self, failures: u32, waited: Duration) -> Option<Duration> {
        T::pause(self, failures, waited)
    }
}

impl<T: RetryPolicy + ?Sized> RetryPolicy for Arc<T> {
    fn pause(&self, failures: u32, waited: Duration) -> Option<Duration> {
        T::pause(self, failures, waited)
    }
}

/// A policy that retries a set number of times, with the same pause before each retry.
#[derive(Clone, Copy, Debug)]
pub struct Fixed {
    retries: u32,
    interval: Duration,
}

impl Fixed {
    /// Allows `retries` attempts after the first, each after a pause of `interval`.
    pub fn new(retries: u32, interval: Duration) -> Fixed {
        Fixed { retries, interval }
    }
}

impl RetryPolicy for Fixed {
    fn pause(&self, failures: u32, _waited: Duration) -> Option<Duration> {
        (failures <= self.retries).then_some(self.interval)
    }
}

/// A policy whose pauses double up to a cap. Each pause is partly random, so that waiters do not
/// all try at once. It never gives up.
///
/// This is the default policy, with pauses that grow from 2 ms to 1 s.
#[derive(Clone, Copy, Debug)]
pub struct Exponential {
    first: Duration,
    cap: Duration,
}

impl Exponential {
    /// Makes a policy whose longest pause starts at `first` and doubles up to `cap`. Each actual
    /// pause is between half of the longest and all of it.
    pub fn new(first: Duration, cap: Duration) -> Exponential {
        Exponential { first, cap }
    }
}

impl Default for Exponential {
    fn default() -> Exponential {
        Exponential::new(Duration::from_millis(2), Duration::from_secs(1))
    }
}

impl RetryPolicy for Exponential {
    fn pause(&self, failures: u32, _waited: Duration) -> Option<Duration> {
        let growth = 2_u32.saturating_pow(failures.saturating_sub(1));
        let limit = self.first.saturating_mul(growth).min(self.cap);
        Some(limit - (limit / 2).mul_f64(fastrand::f64()))
    }
}

/// A policy that gives up after the first attempt.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoRetry;

impl RetryPolicy for NoRetry {
    fn pause(&self, _failures: u32, _waited: Duration) -> Option<Duration> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn fixed_allows_its_count_of_retries() {
        let pauses = [1, 2, 3].map(|failures| Fixed::new(2, MS).pause(failures, MS));
        assert_eq!(pauses, [Some(MS), Some(MS), None]);
    }

    #[test]
    fn exponential_doubles_to_its_cap_with_jitter() {
        fastrand::seed(1);
        let policy = Exponential::new(MS * 10, MS * 50);
        for (failures, limit) in [(1, 10), (2, 20), (3, 40), (4, 50), (u32::MAX, 50)] {
            let pauses: Vec<_> = (0..50).flat_map(|_| policy.pause(failures, MS)).collect();
            assert!(pauses.iter().all(|pause| (MS * limit / 2..=MS * limit).contains(pause)));
            assert!(pauses.iter().any(|pause| *pause != pauses[0]));
        }
    }

    #[test]
    fn exponential_does_not_overflow() {
        let policy = Exponential::new(Duration::MAX, Duration::MAX);
        assert!(policy.pause(u32::MAX, Duration::MAX) >= Some(Duration::MAX / 4));
    }
}
