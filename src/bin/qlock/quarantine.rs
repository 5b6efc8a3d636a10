//! Waiting for servers that may have forgotten locks, and `init`, which spares new servers that wait.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use quorumlock::{Client, ClientBuilder, Error, Observer};

use crate::connect::Connection;
use crate::exit::Exit;
use crate::nodes::Nodes;
use crate::output::note;
use crate::signals::Signals;

/// How often a wait looks whether someone has ended the quarantine by `init`.
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub fn init(nodes: &Nodes, is_forced: bool) -> Exit {
    let init = if is_forced { ClientBuilder::force_init } else { ClientBuilder::init };
    Connection::open_with(nodes, init)?;
    Ok(0)
}

/// Says why a call waits, if that is a quarantine and it has not been said.
fn announce(error: &Error) {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    if error.resumes_in().is_some() && !HAS_SAID.swap(true, Relaxed) {
        note(format!("waiting: {error}"));
    }
}

/// Announces the quarantine that a waiting call rides out.
pub struct Announcer;

impl Observer for Announcer {
    fn waiting(&self, _: &[u8], error: &Error) {
        announce(error);
    }
}

/// Repeats a call that does not wait until the quarantine is over, or for `limit` at most. A quarantine
/// that a long lease has raised above the setting is not waited for.
pub fn ride_out<T>(
    client: &Client,
    signals: &Signals,
    limit: Option<Duration>,
    call: impl Fn() -> Result<T, Error>,
) -> Result<T, Error> {
    let (mut outcome, began, setting) = (call(), Instant::now(), client.quarantine());
    while let Err(error) = &outcome
        && let Some(left) = error.resumes_in().filter(|left| *left <= setting)
        && let Some(allowed) = limit.unwrap_or(setting).min(setting).checked_sub(began.elapsed())
        && !signals.ended.is_cancelled()
    {
        announce(error);
        thread::sleep(left.min(allowed).min(LOOK_EVERY) + Duration::from_millis(5));
        outcome = call();
    }
    outcome
}
