//! The methods that every kind of lock has, written once.

use std::any::type_name;

use crate::protocol::error::Error;
use crate::protocol::lease::terms::Terms;

/// Refuses work that returns a `Result` if the lock has `min_hold_on_success`. `with_lock` takes
/// work of any type and cannot look into its value, so it would count an `Err` as a success.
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

/// Writes the setters that every type which gives out guards has. The argument is the path to the
/// type's `LockSettings` field.
macro_rules! guard_setters {
    ($($settings:tt).+) => {
        /// Sets how long the nodes keep the lock without a renewal, from 3 ms to 30 days. Default:
        /// 30 s.
        ///
        /// This is also how long a dead holder blocks others. So for a long job, keep the lease
        /// short and let the guard renew it.
        pub fn lease(mut self, lease: std::time::Duration) -> Self {
            self.$($settings).+.terms.lease = lease;
            self
        }

        /// Sets whether a guard renews its lease each time a third of it has passed. Default:
        /// `true`.
        pub fn auto_renew(mut self, auto_renew: bool) -> Self {
            self.$($settings).+.terms.auto_renew = auto_renew;
            self
        }

        /// Ends the guard this long after the lock was taken, so that a hung job cannot renew it
        /// for ever. The guard then counts as lost. The time must be at least 1 ms. Default: no
        /// limit.
        pub fn max_hold(mut self, max_hold: std::time::Duration) -> Self {
            self.$($settings).+.terms.max_hold = Some(max_hold);
            self
        }

        /// Sets whether a lost guard at once removes its key from the nodes that still have it.
        /// Default: `true`.
        ///
        /// If this is off, those keys stay until the guard is dropped or the lease is over, which
        /// gives the work time to stop.
        pub fn release_when_lost(mut self, release: bool) -> Self {
            self.$($settings).+.terms.release_when_lost = release;
            self
        }

        /// Sets a label of up to 256 bytes, which others see as
        /// [`Holder::label`](crate::Holder::label). Default: none.
        pub fn label(mut self, label: impl Into<String>) -> Self {
            self.$($settings).+.label = label.into();
            self
        }

        /// Makes the holder store a note with this program name and its fencing token, which
        /// [`status`](crate::Client::status) shows. The name may have up to 256 bytes. The note
        /// costs one more request. Default: no note.
        pub fn program(mut self, program: impl Into<String>) -> Self {
            self.$($settings).+.program = Some(program.into());
            self
        }

        /// Makes lock calls end when `token` is cancelled. Default: only the client's shutdown
        /// cancels them.
        pub fn cancel_on(mut self, token: &crate::runtime::cancel::CancelToken) -> Self {
            self.$($settings).+.cancel = Some(token.clone());
            self
        }
    };
}

/// Writes the setters of a type that can wait for one lock, including those of `guard_setters`. The
/// argument is the path to the type's `LockSettings` field.
macro_rules! lock_setters {
    ($($settings:tt).+) => {
        guard_setters!($($settings).+);

        /// Keeps others out for this long after the lock was taken, even if the guard is released
        /// sooner. A quick job then runs only once, although hosts whose clocks differ start it at
        /// different moments. The time may be up to 30 days. Default: none.
        pub fn min_hold(mut self, min_hold: std::time::Duration) -> Self {
            self.$($settings).+.terms.min_hold = Some(min_hold);
            self.$($settings).+.terms.needs_success = false;
            self
        }

        /// Sets a [`min_hold`](Self::min_hold) that applies only after a success, so that failed
        /// work can be run again at once.
        ///
        /// Each of these counts as a success:
        /// - `release` or `succeed` is called.
        /// - The work given to [`LockGuard::run`](crate::LockGuard::run) returns `Ok`.
        /// - The work given to `with_lock` returns.
        ///
        /// A guard that is dropped, as by `?` or a panic, frees the lock. If the guard is turned
        /// into a string, this setting becomes a plain `min_hold`.
        ///
        /// `with_lock` cannot tell an `Err` from an `Ok`, so with this setting it refuses work that
        /// returns a `Result`. Give such work to `run`.
        pub fn min_hold_on_success(self, min_hold: std::time::Duration) -> Self {
            let mut this = self.min_hold(min_hold);
            this.$($settings).+.terms.needs_success = true;
            this
        }

        /// Makes a call that has waited for 200 ms tell `report` who holds the lock. The call then
        /// looks every 2 s, and reports again if the holders have changed. `report` runs on the
        /// waiting thread. Default: nothing is reported.
        pub fn on_wait(mut self, report: impl Fn(&crate::protocol::status::Status) + Send + Sync + 'static) -> Self {
            self.$($settings).+.on_wait = Some(std::sync::Arc::new(report));
            self
        }

        /// Sets how often a waiting call tries again, and when it gives up. Default: the client's
        /// policy.
        pub fn retry(mut self, policy: impl crate::api::retry::RetryPolicy) -> Self {
            self.$($settings).+.retry = Some(std::sync::Arc::new(policy));
            self
        }
    };
}

/// Writes the eight methods that take a lock, under the given names. `$what` names the lock in
/// their documentation, and `$take` is the function that takes it within a timeout.
macro_rules! lock_methods {
    ($what:literal: $lock:ident, $try:ident, $try_for:ident, $try_until:ident, $with:ident, $try_with:ident, $try_with_for:ident, $try_with_until:ident -> $guard:ty = $take:expr) => {
        #[doc = concat!("Waits in the queue for ", $what, ", and returns its guard.")]
        ///
        /// It waits for as long as the [retry policy](Self::retry) allows, which by default is for
        /// ever.
        ///
        /// # Errors
        /// - [`Busy`](crate::ErrorKind::Busy) if the retry policy gave up.
        /// - [`Unavailable`](crate::ErrorKind::Unavailable) if the client's outage timeout has
        ///   passed with no majority of the nodes able to vote. It comes at once if waiting cannot
        ///   help, as with a wrong password. A [quarantine](crate::ClientBuilder::quarantine) does
        ///   not count as an outage, so the call waits until that is over.
        /// - [`Cancelled`](crate::ErrorKind::Cancelled) if the [token](Self::cancel_on) was
        ///   cancelled, or the client was shut down.
        /// - [`Config`](crate::ErrorKind::Config) if the name or a setting is bad, or if the
        ///   client's list of nodes conflicts with another client's.
        pub fn $lock(&self) -> Result<$guard, crate::protocol::error::Error> {
            self.$try_for(std::time::Duration::MAX)
        }

        #[doc = concat!("Takes ", $what, " if it is free now and nobody is waiting for it.")]
        ///
        /// It makes one attempt, and does not wait for a holder to finish. That usually takes one
        /// round trip, but the call has no deadline of its own, and takes longer in these cases:
        ///
        /// - Nodes that it needs are slow or not yet connected. Each request waits for them for up
        ///   to the client's connect timeout plus two node timeouts, which is 3 s by default.
        /// - It is the client's first lock. The call waits up to one node timeout to hear from
        ///   every node.
        /// - Some nodes refuse, but they show no holder with a majority and no waiter. Several
        ///   callers may have asked at once and split the votes, so the call waits in the queue
        ///   until it wins or is sure that the lock is busy. It is sure once the same key has been
        ///   in its way for 200 ms plus eight round trips, and it stops trying after 10 s.
        /// - The lock is busy, and the votes do not show who holds it. The call then asks the nodes
        ///   for up to 600 ms, so that the error can name the holder.
        /// - It is the first call of a [lazy](crate::ClientBuilder::lazy) client, which waits for a
        ///   [quarantine](crate::ClientBuilder::quarantine) to end, as connecting would have.
        /// - The client's list of nodes has just replaced a conflicting one. It then waits up to 1 s
        ///   for the clients of that list to notice.
        ///
        /// # Errors
        /// The error is [`Busy`](crate::ErrorKind::Busy) if someone else holds the lock or waits
        /// for it, and [`Unavailable`](crate::ErrorKind::Unavailable) if no majority can vote now,
        /// as during a quarantine.
        #[doc = concat!("Otherwise it fails as [`", stringify!($lock), "`](Self::", stringify!($lock), ") does.")]
        pub fn $try(&self) -> Result<$guard, crate::protocol::error::Error> {
            self.$try_for(std::time::Duration::ZERO)
        }

        #[doc = concat!("Waits in the queue for ", $what, ", and gives up after `timeout`.")]
        ///
        #[doc = concat!("A timeout of zero is the same as [`", stringify!($try), "`](Self::", stringify!($try), ").")]
        /// A call with a short timeout should never fail where that method would succeed, so it can
        /// return after `timeout`. Its first attempt gets up to 10 s for slow nodes to answer. It
        /// also takes as long as that method to settle a split vote and to find the holder.
        ///
        /// # Errors
        #[doc = concat!("It fails as [`", stringify!($lock), "`](Self::", stringify!($lock), ") does. When the time is up, it returns the last attempt's error.")]
        pub fn $try_for(&self, timeout: std::time::Duration) -> Result<$guard, crate::protocol::error::Error> {
            let take: fn(&Self, std::time::Duration) -> Result<$guard, crate::protocol::error::Error> = $take;
            take(self, timeout)
        }

        #[doc = concat!("Waits in the queue for ", $what, ", and gives up at `deadline`.")]
        ///
        #[doc = concat!("It can run late as [`", stringify!($try_for), "`](Self::", stringify!($try_for), ") can. If the deadline has passed, it still makes one attempt.")]
        ///
        /// # Errors
        #[doc = concat!("It fails as [`", stringify!($try_for), "`](Self::", stringify!($try_for), ") does.")]
        pub fn $try_until(&self, deadline: std::time::Instant) -> Result<$guard, crate::protocol::error::Error> {
            self.$try_for(deadline.saturating_duration_since(std::time::Instant::now()))
        }

        #[doc = concat!("Waits for ", $what, ", runs `work`, and releases the lock even if `work` panics.")]
        ///
        /// Once `work` has run, its value is always returned, and
        /// [`Outcome::held`](crate::Outcome::held) says whether the lock lasted. For work that can
        /// fail, see [`LockGuard::run`](crate::LockGuard::run).
        ///
        /// # Errors
        #[doc = concat!("After an error, `work` has not run. It fails as [`", stringify!($lock), "`](Self::", stringify!($lock), ") does, or with one of these:")]
        /// - [`Lost`](crate::ErrorKind::Lost) if the lock was lost before `work` could start.
        /// - [`Config`](crate::ErrorKind::Config) if `work` returns a `Result` and the lock has
        ///   [`min_hold_on_success`](Self::min_hold_on_success).
        pub fn $with<T>(&self, work: impl FnOnce(&crate::api::guard::LockGuard) -> T) -> Result<crate::api::guard::Outcome<T>, crate::protocol::error::Error> {
            self.$try_with_for(std::time::Duration::MAX, work)
        }

        #[doc = concat!("Does what [`", stringify!($with), "`](Self::", stringify!($with), ") does, but takes ", $what, " as [`", stringify!($try), "`](Self::", stringify!($try), ") does.")]
        ///
        /// # Errors
        #[doc = concat!("It fails as [`", stringify!($with), "`](Self::", stringify!($with), ") does, after one attempt.")]
        pub fn $try_with<T>(&self, work: impl FnOnce(&crate::api::guard::LockGuard) -> T) -> Result<crate::api::guard::Outcome<T>, crate::protocol::error::Error> {
            self.$try_with_for(std::time::Duration::ZERO, work)
        }

        #[doc = concat!("Does what [`", stringify!($with), "`](Self::", stringify!($with), ") does, but takes ", $what, " as [`", stringify!($try_for), "`](Self::", stringify!($try_for), ") does.")]
        ///
        /// # Errors
        #[doc = concat!("It fails as [`", stringify!($with), "`](Self::", stringify!($with), ") does. When the time is up, it returns the last attempt's error.")]
        pub fn $try_with_for<T>(&self, timeout: std::time::Duration, work: impl FnOnce(&crate::api::guard::LockGuard) -> T) -> Result<crate::api::guard::Outcome<T>, crate::protocol::error::Error> {
            crate::api::locks::methods::refuse_hidden_failure::<T>(&self.0.settings.terms)?;
            let guard = self.$try_for(timeout)?;
            guard.check()?;
            let value = work(&guard);
            Ok(crate::api::guard::Outcome { value, held: guard.finish() })
        }

        #[doc = concat!("Does what [`", stringify!($with), "`](Self::", stringify!($with), ") does, but takes ", $what, " as [`", stringify!($try_until), "`](Self::", stringify!($try_until), ") does.")]
        ///
        /// # Errors
        #[doc = concat!("It fails as [`", stringify!($try_with_for), "`](Self::", stringify!($try_with_for), ") does.")]
        pub fn $try_with_until<T>(&self, deadline: std::time::Instant, work: impl FnOnce(&crate::api::guard::LockGuard) -> T) -> Result<crate::api::guard::Outcome<T>, crate::protocol::error::Error> {
            self.$try_with_for(deadline.saturating_duration_since(std::time::Instant::now()), work)
        }
    };
}
