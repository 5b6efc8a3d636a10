//! Knowing that a lock is held by a job around this command.

use std::env;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};

use quorumlock::{Client, LockGuard};

use crate::exit::Failure;
use crate::output::quoted;

/// Tells a job's descendants which locks are held around them, as words `NAME-HASH:HOLDER-ID`.
pub const HELD_VARIABLE: &str = "QLOCK_HELD";

/// A name may be too long for the environment, or not text.
fn mark(name: &OsString) -> String {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    format!("{:x}:", hasher.finish())
}

/// The value of [`HELD_VARIABLE`] for a job that runs under `guard`.
pub fn held_around(names: &[OsString], guard: &LockGuard) -> String {
    let ours = names.iter().map(|name| mark(name) + &guard.id());
    env::var(HELD_VARIABLE).into_iter().chain(ours).collect::<Vec<_>>().join(" ")
}

/// The first of `names` that a job around us holds.
///
/// The servers have the last word: the variable may have outlived its job, or be about other nodes.
pub fn nested_in<'a>(
    client: &Client,
    names: &'a [OsString],
) -> Result<Option<&'a OsString>, Failure> {
    let held = env::var(HELD_VARIABLE).unwrap_or_default();
    for name in names.iter().filter(|name| held.contains(&mark(name))) {
        let status = client.status(name.as_encoded_bytes())?;
        if status.holders().iter().filter_map(|holder| holder.id()).any(|id| held.contains(&id)) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

pub fn waits_for_itself(name: &OsString) -> Failure {
    Failure::usage(format!(
        "lock {} is already held by the job that this command is nested in, so it would wait for itself",
        quoted(name.as_encoded_bytes())
    ))
}
