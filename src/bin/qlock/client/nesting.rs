//! Noticing that this `qlock` runs inside a job that holds the same lock. It would wait for that
//! lock for ever.

use std::env;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};

use quorumlock::{Client, LockGuard};

use crate::exit::Failure;
use crate::output::quoted;

/// This variable has a word `NAME-HASH:HOLDER-ID` for each lock that an outer job holds.
pub const HELD_VARIABLE: &str = "QLOCK_HELD";

/// Returns the part `NAME-HASH:` of such a word. The name is hashed, because it may be too long for
/// the environment, or may not be text.
fn name_hash(name: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    format!("{:x}:", hasher.finish())
}

/// Returns the value of [`HELD_VARIABLE`] for a job that runs under `guards`.
pub fn held_variable_for<'a>(guards: impl Iterator<Item = &'a LockGuard>) -> String {
    let mut words = Vec::from_iter(env::var(HELD_VARIABLE));
    for guard in guards {
        words.extend(guard.names().map(|name| name_hash(name) + &guard.id()));
    }
    words.join(" ")
}

/// Returns the first of `names` that an outer job holds.
///
/// The nodes are asked too, because the variable may have outlived its job, or be about other
/// nodes.
pub fn held_by_outer_job<'a>(
    client: &Client,
    names: &'a [OsString],
) -> Result<Option<&'a OsString>, Failure> {
    let held = env::var(HELD_VARIABLE).unwrap_or_default();
    for name in names.iter().filter(|name| held.contains(&name_hash(name.as_encoded_bytes()))) {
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
