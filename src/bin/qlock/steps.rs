//! `acquire`, `extend` and `release`, for scripts that hold a lock across steps.

use std::time::Duration;

use serde_json::json;

use crate::args::Acquire;
use crate::connect::Connection;
use crate::exit::{Exit, Failure, SYSTEM};
use crate::nodes::Nodes;
use crate::output;
use crate::quarantine::ride_out;
use crate::signals::Signals;
use crate::streams::is_output_closed;
use crate::take::{Purpose, Request};
use crate::trace::connect;

pub fn acquire(nodes: &Nodes, acquire: &Acquire) -> Exit {
    if is_output_closed() {
        let message =
            "standard output is closed, so nobody would get the guard, and the lock was not taken";
        return Err(Failure::new(SYSTEM, message));
    }
    let signals = Signals::take_over()?;
    let Connection(client) = &connect(nodes)?;
    let guard =
        Request { client, wanted: &acquire.wanted, purpose: Purpose::Steps, signals: &signals }
            .lock()?;
    let (token, id) = (guard.fencing_token(), guard.id());
    let text = guard.into_string()?;
    let line = match acquire.json {
        true => output::json(&json!({ "guard": text, "fencing_token": token, "id": id })),
        false => format!("{text}\n"),
    };
    if let Err(error) = output::write(line.as_bytes()) {
        // Nobody has the guard, so nobody else could release it.
        client.resume(&text)?.release_now()?;
        return Err(Failure::new(
            SYSTEM,
            format!("cannot write the guard, so the lock was released: {error}"),
        ));
    }
    Ok(0)
}

pub fn extend(nodes: &Nodes, text: &str, lease: Option<Duration>) -> Exit {
    // A signal must not come between taking the guard over and letting go of it.
    let signals = Signals::take_over()?;
    let Connection(client) = &connect(nodes)?;
    let guard = ride_out(client, &signals, None, || client.resume(text))?;
    let extended = lease.map_or(Ok(()), |lease| guard.extend(lease));
    // Dropping the guard would release the lock. The caller's string still stands for it.
    guard.into_string()?;
    extended?;
    Ok(0)
}

pub fn release(nodes: &Nodes, text: &str) -> Exit {
    let signals = Signals::take_over()?;
    let Connection(client) = &connect(nodes)?;
    ride_out(client, &signals, None, || client.resume(text))?.release()?;
    Ok(0)
}
