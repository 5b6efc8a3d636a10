//! Waiting for the end of a quarantine, during which restarted servers grant no new locks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use quorumlock::{Client, Error, Observer};

use crate::output::note;
use crate::system::signals::Signals;

/// The call is repeated at least this often, because `qlock init` can end a quarantine early.
const RETRY_EVERY: Duration = Duration::from_millis(200);

/// Tells the user that a call is waiting for a quarantine, if `error` says so. It says that only
/// once in the life of the process.
fn announce(error: &Error) {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    if error.resumes_in().is_some() && !HAS_SAID.swap(true, Relaxed) {
        note(format!("waiting: {error}"));
    }
}

/// Announces a quarantine that the library itself waits out, inside a call that waits for a lock.
pub struct QuarantineObserver;

impl Observer for QuarantineObserver {
    fn waiting(&self, _: &[u8], error: &Error) {
        announce(error);
    }
}

/// Repeats a call that fails at once during a quarantine, until that is over or `limit` has passed.
/// A lock with a long lease can make a quarantine last longer than the client's setting. Such a
/// quarantine is not waited for, and the call's error is returned.
pub fn wait_out_quarantine<T>(
    client: &Client,
    signals: &Signals,
    limit: Option<Duration>,
    call: impl Fn() -> Result<T, Error>,
) -> Result<T, Error> {
    let mut outcome = call();
    let (began, setting) = (Instant::now(), client.quarantine());
    let limit = limit.unwrap_or(setting).min(setting);
    while let Err(error) = &outcome
        && let Some(left) = error.resumes_in()
        && left <= setting
        && let Some(allowed) = limit.checked_sub(began.elapsed())
        && !signals.cancel_token.is_cancelled()
    {
        announce(error);
        thread::sleep(left.min(allowed).min(RETRY_EVERY) + Duration::from_millis(5));
        outcome = call();
    }
    outcome
}
