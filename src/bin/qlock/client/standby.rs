//! Waiting through any outage of the nodes, for `--standby`.

use std::thread;
use std::time::{Duration, Instant};

use quorumlock::Error;

use crate::exit::{Failure, UNAVAILABLE};
use crate::output::note;
use crate::system::signals::Signals;

/// Calls may fail at once, so without this pause the wait would be a busy loop.
const PAUSE: Duration = Duration::from_millis(250);
/// How often an outage that goes on is mentioned again.
const REMINDER: Duration = Duration::from_secs(600);

/// Tells whether waiting may cure the error. A wrong password is no outage, and neither is a thread
/// that the system refuses to start.
fn is_outage(error: &Error) -> bool {
    error.is_retryable() && Failure::from(error).code == UNAVAILABLE
}

/// Repeats a call for as long as it finds no majority, up to `timeout`. Each call is given the time
/// that is left.
pub fn stand_by<T>(
    signals: &Signals,
    timeout: Duration,
    call: impl Fn(Duration) -> Result<T, Error>,
) -> Result<T, Error> {
    let (began, mut told) = (Instant::now(), None::<Instant>);
    loop {
        let error = match call(timeout.saturating_sub(began.elapsed())) {
            Err(error) if is_outage(&error) => error,
            outcome => return outcome,
        };
        if signals.cancel_token.is_cancelled() || began.elapsed() + PAUSE >= timeout {
            return Err(error);
        }
        if told.is_none_or(|at| at.elapsed() > REMINDER) {
            note(format!("standing by until the servers are back: {error}"));
            told = Some(Instant::now());
        }
        thread::sleep(PAUSE);
    }
}
