//! How long a lease may be trusted.

use std::time::Duration;

use super::error::Error;
use crate::moment::{Moment, millis};

/// The limit on a lease, and on every other span that becomes an expiry.
const LONGEST_LEASE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A server counts its expiries in whole milliseconds, so this much is given up of every lease.
const LEAST_DRIFT: Duration = Duration::from_millis(2);

/// The part of a lease that we give up, because a server's clock may run faster than ours.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Drift(f64);

impl Drift {
    pub(crate) fn new(factor: f64) -> Result<Drift, Error> {
        match (0.0..=0.5).contains(&factor) {
            true => Ok(Drift(factor)),
            false => Err(Error::config(format!(
                "the drift factor is {factor}, and it must be from 0 to 0.5"
            ))),
        }
    }

    /// Rounds a lease down to the whole milliseconds that servers count, and fails if it is out of
    /// limits.
    pub(crate) fn check(self, lease: Duration) -> Result<Duration, Error> {
        check_span("the lease", lease)?;
        let whole = lease - Duration::from_nanos((lease.subsec_nanos() % 1_000_000).into());
        if self.validity(whole).is_zero() {
            return Err(Error::config(format!(
                "the lease of {lease:?} is too short: the allowance for clock drift ({} % and {LEAST_DRIFT:?}) takes all of it",
                self.0 * 100.0
            )));
        }
        Ok(whole)
    }

    /// Says how far another clock may stray from ours in `span`.
    pub(crate) fn over(self, span: Duration) -> Duration {
        span.mul_f64(self.0)
    }

    /// Says for how much of a lease its guard is valid.
    pub(crate) fn validity(self, lease: Duration) -> Duration {
        lease.saturating_sub(self.over(lease) + LEAST_DRIFT)
    }

    /// Says when a lease that was asked for at `start` can no longer be trusted.
    pub(crate) fn valid_until(self, start: Moment, lease: Duration) -> Moment {
        start + self.validity(lease)
    }

    /// Says which lease to ask for, so that the guard is valid for at least `validity`.
    pub(crate) fn lease_for(self, validity: Duration) -> Duration {
        Duration::from_millis(millis((validity + LEAST_DRIFT).div_f64(1.0 - self.0)) + 1)
    }
}

/// Fails if `span` is too long to become an expiry. `what` names it in the error.
pub(crate) fn check_span(what: &str, span: Duration) -> Result<(), Error> {
    match span > LONGEST_LEASE {
        true => Err(Error::config(format!("{what} is {span:?}, and the limit is 30 days"))),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spans() -> impl Strategy<Value = Duration> {
        let longest = LONGEST_LEASE.as_micros() as u64;
        prop_oneof![0..20_000_u64, 0..100_000_000_u64, 0..=longest].prop_map(Duration::from_micros)
    }

    #[test]
    fn the_usual_drift_is_one_percent_and_two_milliseconds() {
        let validity = Drift::new(0.01).unwrap().validity(Duration::from_secs(30));
        assert_eq!(validity, Duration::from_millis(29_698));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// The server gets the request at once, has the fastest clock allowed, and rounds against us.
        #[test]
        fn validity_ends_before_any_server_expires_the_key(lease in spans(), factor in 0.0..=0.5) {
            let drift = Drift::new(factor).unwrap();
            if let Ok(sent) = drift.check(lease) {
                let expires = (sent - Duration::from_millis(1)).div_f64(1.0 + factor);
                prop_assert!(sent <= lease && sent.as_nanos() % 1_000_000 == 0);
                prop_assert!(drift.valid_until(Moment::ORIGIN, sent) < Moment::ORIGIN + expires);
                prop_assert!(drift.valid_until(Moment::ORIGIN, sent) > Moment::ORIGIN);
            } else {
                prop_assert!(lease < Duration::from_millis(5));
            }
        }

        #[test]
        fn the_lease_for_a_validity_gives_it_and_little_more(wanted in spans(), factor in 0.0..=0.5) {
            let drift = Drift::new(factor).unwrap();
            let given = drift.validity(drift.lease_for(wanted));
            prop_assert!(given >= wanted && given <= wanted + Duration::from_millis(3));
        }
    }
}
