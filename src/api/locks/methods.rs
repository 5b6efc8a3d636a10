//! The methods that every kind of lock has, written once.

use std::any::type_name;

use crate::protocol::error::Error;
use crate::protocol::lease::terms::Terms;

/// Refuses work that returns a `Result` if only a success may keep the lock. `with_lock` takes work of
/// any type and cannot look into its value, so it would count an `Err` as a success.
pub(super) fn refuse_hidden_failure<T>(terms: &Terms) -> Result<(), Error> {
    let without_parameters = |name: &'static str| name.split('<').next();
    let is_result =
        without_parameters(type_name::<T>()) == without_parameters(type_name::<Result<(), ()>>());
    if terms.needs_success && is_result {
        return Err(Error::config(
            "min_hold_on_success cannot see whether the work of with_lock returned Ok or Err: take the guard, and give the work to its run method, as in lock()?.run(work)",
        ));
    }
    Ok(())
}

/// The setters of anything that holds locks, for a type that has its `LockSettings` in this field.
macro_rules! guard_setters {
    ($($settings:tt).+) => {
        /// How long the servers keep the lock without a renewal, and so how long a dead holder blocks
        /// others. From 3 ms to 30 days. A long job should renew a short lease. Default: 30 s.
        pub fn lease(mut self, lease: std::time::Duration) -> Self {
            self.$($settings).+.terms.lease = lease;
            self
        }

        /// Whether a guard renews its lease each time a third of it has passed. Default: `true`.
        pub fn auto_renew(mut self, auto_renew: bool) -> Self {
            self.$($settings).+.terms.auto_renew = auto_renew;
            self
        }

        /// Ends the guard this long after the acquire, so that a hung job cannot renew for ever. The
        /// guard then counts as lost. Default: none.
        pub fn max_hold(mut self, max_hold: std::time::Duration) -> Self {
            self.$($settings).+.terms.max_hold = Some(max_hold);
            self
        }

        /// Whether a lost guard frees what is left of its lock at once. If not, that stays until the
        /// guard is dropped or its lease is over, which gives the work time to stop. Default: `true`.
        pub fn release_when_lost(mut self, release: bool) -> Self {
            self.$($settings).+.terms.release_when_lost = release;
            self
        }

        /// Up to 256 bytes that others see in [`Holder::label`](crate::Holder::label). Default: none.
        pub fn label(mut self, label: impl Into<String>) -> Self {
            self.$($settings).+.label = label.into();
            self
        }

        /// Has a holder keep a note of this name, of up to 256 bytes, and of its fencing token, for
        /// [`status`](crate::Client::status) to show. It costs a request more. Default: no note.
        pub fn program(mut self, program: impl Into<String>) -> Self {
            self.$($settings).+.program = Some(program.into());
            self
        }

        /// Makes lock calls end when `token` is cancelled. Default: only a shutdown cancels them.
        pub fn cancel_on(mut self, token: &crate::runtime::cancel::CancelToken) -> Self {
            self.$($settings).+.cancel = Some(token.clone());
            self
        }
    };
}

/// The setters of a lock, for a type that has its `LockSettings` in this field.
macro_rules! lock_setters {
    ($($settings:tt).+) => {
        guard_setters!($($settings).+);

        /// Keeps others out for this long after the acquire, even if the guard is released sooner, so
        /// that a quick job runs once on hosts whose clocks differ. Up to 30 days. Default: none.
        pub fn min_hold(mut self, min_hold: std::time::Duration) -> Self {
            self.$($settings).+.terms.min_hold = Some(min_hold);
            self.$($settings).+.terms.needs_success = false;
            self
        }

        /// As [`min_hold`](Self::min_hold), but only after a success, so that failed work can be run again.
        ///
        /// A success is a call of `release` or `succeed`, an `Ok` from the work of
        /// [`LockGuard::run`](crate::LockGuard::run), or a return from that of `with_lock`. A guard that
        /// is dropped, as by `?` or a panic, frees the lock. In a guard's string it becomes a plain `min_hold`.
        ///
        /// `with_lock` cannot tell an `Err` from an `Ok`, so with this setting it refuses work that returns
        /// a `Result`. Give such work to `run`.
        pub fn min_hold_on_success(self, min_hold: std::time::Duration) -> Self {
            let mut this = self.min_hold(min_hold);
            this.$($settings).+.terms.needs_success = true;
            this
        }

        /// Has a call that waits for over 200 ms tell `report` who holds the lock, and again when that
        /// changes. It looks every 2 s, and `report` runs on the waiting thread. Default: it tells nobody.
        pub fn on_wait(mut self, report: impl Fn(&crate::protocol::status::Status) + Send + Sync + 'static) -> Self {
            self.$($settings).+.on_wait = Some(std::sync::Arc::new(report));
            self
        }

        /// How blocking calls pace their attempts, and when they give up. Default: the client's policy.
        pub fn retry(mut self, policy: impl crate::api::retry::RetryPolicy) -> Self {
            self.$($settings).+.retry = Some(std::sync::Arc::new(policy));
            self
        }
    };
}

/// The eight ways to take `$what`, from an expression that takes it within a timeout.
macro_rules! lock_methods {
    ($what:literal: $lock:ident, $try:ident, $try_for:ident, $try_until:ident, $with:ident, $try_with:ident, $try_with_for:ident, $try_with_until:ident -> $guard:ty = $take:expr) => {
        #[doc = concat!("Waits in line for ", $what, ", for as long as the retry policy allows: by default, for ever.")]
        ///
        /// # Errors
        /// - [`Busy`](crate::ErrorKind::Busy) if the policy gave up.
        /// - [`Unavailable`](crate::ErrorKind::Unavailable) after the client's outage timeout without
        ///   a majority, or at once if waiting cannot help, as with a wrong password. A
        ///   [quarantine](crate::ClientBuilder::quarantine) is waited out, whatever that timeout.
        /// - [`Cancelled`](crate::ErrorKind::Cancelled) by the token or a shutdown.
        /// - [`Config`](crate::ErrorKind::Config) for a bad name or setting, or a list of nodes that is
        ///   at odds with another client's.
        pub fn $lock(&self) -> Result<$guard, crate::protocol::error::Error> {
            self.$try_for(std::time::Duration::MAX)
        }

        #[doc = concat!("Takes ", $what, " if it is free now and nobody is waiting for it.")]
        ///
        /// # Errors
        #[doc = concat!("As for [`", stringify!($lock), "`](Self::", stringify!($lock), "), after one attempt.")]
        pub fn $try(&self) -> Result<$guard, crate::protocol::error::Error> {
            self.$try_for(std::time::Duration::ZERO)
        }

        #[doc = concat!("Waits in line for ", $what, " for at most `timeout`. Zero gives one attempt.")]
        ///
        /// It is never weaker than not waiting: slow nodes get their timeouts, up to 10 s in all, to
        /// answer the first attempt, even if `timeout` is shorter.
        ///
        /// # Errors
        #[doc = concat!("As for [`", stringify!($lock), "`](Self::", stringify!($lock), "). When the time is up, the last attempt's error.")]
        pub fn $try_for(&self, timeout: std::time::Duration) -> Result<$guard, crate::protocol::error::Error> {
            let take: fn(&Self, std::time::Duration) -> Result<$guard, crate::protocol::error::Error> = $take;
            take(self, timeout)
        }

        #[doc = concat!("Waits in line for ", $what, " until `deadline`. One that has passed gives one attempt.")]
        ///
        /// # Errors
        #[doc = concat!("As for [`", stringify!($try_for), "`](Self::", stringify!($try_for), ").")]
        pub fn $try_until(&self, deadline: std::time::Instant) -> Result<$guard, crate::protocol::error::Error> {
            self.$try_for(deadline.saturating_duration_since(std::time::Instant::now()))
        }

        #[doc = concat!("Waits for ", $what, ", runs `work` and releases it, also if `work` panics.")]
        ///
        /// # Errors
        #[doc = concat!("As for [`", stringify!($lock), "`](Self::", stringify!($lock), "), and then `work` has not run.")]
        /// [`Lost`](crate::ErrorKind::Lost) if the lock was lost before `work` could start.
        /// [`Config`](crate::ErrorKind::Config) if `work` returns a `Result` and the lock has
        /// [`min_hold_on_success`](Self::min_hold_on_success).
        /// Once it has run, its value is always returned, and [`Outcome::held`](crate::Outcome::held)
        /// says whether the lock lasted. For work that can fail, see [`LockGuard::run`](crate::LockGuard::run).
        pub fn $with<T>(&self, work: impl FnOnce(&crate::api::guard::LockGuard) -> T) -> Result<crate::api::guard::Outcome<T>, crate::protocol::error::Error> {
            self.$try_with_for(std::time::Duration::MAX, work)
        }

        #[doc = concat!("As [`", stringify!($with), "`](Self::", stringify!($with), "), if ", $what, " is free now.")]
        ///
        /// # Errors
        #[doc = concat!("As for [`", stringify!($with), "`](Self::", stringify!($with), "), after one attempt.")]
        pub fn $try_with<T>(&self, work: impl FnOnce(&crate::api::guard::LockGuard) -> T) -> Result<crate::api::guard::Outcome<T>, crate::protocol::error::Error> {
            self.$try_with_for(std::time::Duration::ZERO, work)
        }

        #[doc = concat!("As [`", stringify!($with), "`](Self::", stringify!($with), "), but it waits at most `timeout`.")]
        ///
        /// # Errors
        #[doc = concat!("As for [`", stringify!($with), "`](Self::", stringify!($with), "). When the time is up, the last attempt's error.")]
        pub fn $try_with_for<T>(&self, timeout: std::time::Duration, work: impl FnOnce(&crate::api::guard::LockGuard) -> T) -> Result<crate::api::guard::Outcome<T>, crate::protocol::error::Error> {
            crate::api::locks::methods::refuse_hidden_failure::<T>(&self.0.settings.terms)?;
            let guard = self.$try_for(timeout)?;
            guard.check()?;
            let value = work(&guard);
            Ok(crate::api::guard::Outcome { value, held: guard.finish() })
        }

        #[doc = concat!("As [`", stringify!($with), "`](Self::", stringify!($with), "), but it waits only until `deadline`.")]
        ///
        /// # Errors
        #[doc = concat!("As for [`", stringify!($try_with_for), "`](Self::", stringify!($try_with_for), ").")]
        pub fn $try_with_until<T>(&self, deadline: std::time::Instant, work: impl FnOnce(&crate::api::guard::LockGuard) -> T) -> Result<crate::api::guard::Outcome<T>, crate::protocol::error::Error> {
            self.$try_with_for(deadline.saturating_duration_since(std::time::Instant::now()), work)
        }
    };
}
