//! `acquire`, `extend` and `release` let a script hold a lock across its steps.

use std::time::Duration;

use serde_json::json;

use crate::cli::arguments::AcquireOptions;
use crate::cli::nodes::NodeOptions;
use crate::client::connect::connect;
use crate::client::quarantine::wait_out_quarantine;
use crate::client::request::{LockPurpose, LockRequest};
use crate::exit::{Exit, Failure, SYSTEM};
use crate::output;
use crate::system::before_main::is_output_closed;
use crate::system::signals::Signals;

pub fn acquire(nodes: &NodeOptions, options: &AcquireOptions) -> Exit {
    if is_output_closed() {
        let message =
            "standard output is closed, so nobody would get the guard, and the lock was not taken";
        return Err(Failure::new(SYSTEM, message));
    }
    let signals = Signals::take_over()?;
    let client = &connect(nodes)?;
    let guard = LockRequest {
        client,
        options: &options.lock,
        purpose: LockPurpose::Steps,
        signals: &signals,
    }
    .lock()?;
    let (token, id) = (guard.fencing_token(), guard.id());
    let text = guard.into_string()?;
    let line = if options.json {
        output::json(&json!({ "guard": text, "fencing_token": token, "id": id }))
    } else {
        format!("{text}\n")
    };
    if let Err(error) = output::write(line.as_bytes()) {
        // The caller did not get the guard string and could never release the lock, so we do.
        client.resume(&text)?.release_now()?;
        return Err(Failure::new(
            SYSTEM,
            format!("cannot write the guard, so the lock was released: {error}"),
        ));
    }
    Ok(0)
}

pub fn extend(nodes: &NodeOptions, text: &str, lease: Option<Duration>) -> Exit {
    // Signals are blocked, so that none ends this process while it has the guard.
    let signals = Signals::take_over()?;
    let client = &connect(nodes)?;
    let guard = wait_out_quarantine(client, &signals, None, || client.resume(text))?;
    let extended = match lease {
        Some(lease) => guard.extend(lease),
        None => Ok(()),
    };
    // Dropping the guard would release the lock. The caller's string still stands for it.
    guard.into_string()?;
    extended?;
    Ok(0)
}

pub fn release(nodes: &NodeOptions, text: &str) -> Exit {
    let signals = Signals::take_over()?;
    let client = &connect(nodes)?;
    wait_out_quarantine(client, &signals, None, || client.resume(text))?.release()?;
    Ok(0)
}
