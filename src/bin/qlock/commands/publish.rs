//! `publish` replaces a file from inside a job, unless a later holder of the lock has done so.

use std::env;
use std::io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
use std::path::Path;

use quorumlock::PublishError;

use crate::exit::{Exit, Failure, LOST, SYSTEM, USAGE};
use crate::job::spec::TOKEN_VARIABLE;
use crate::output::quoted;

pub fn publish(source: &Path, target: &Path) -> Exit {
    let Err(error) = quorumlock::publish(token()?, source, target) else { return Ok(0) };
    let code = match &error {
        PublishError::Superseded { .. } => LOST,
        PublishError::Io { error, .. }
            if matches!(
                error.kind(),
                NotFound | NotADirectory | InvalidInput | InvalidFilename
            ) =>
        {
            USAGE
        }
        _ => SYSTEM,
    };
    Err(Failure::new(code, error.to_string()))
}

fn token() -> Result<u64, Failure> {
    let Some(text) = env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty()) else {
        return Err(Failure::usage(
            "publish works only inside a job, and QLOCK_FENCING_TOKEN is not set: use qlock run NAME -- COMMAND",
        ));
    };
    // No lock gives a token of 2^53 or more, so publishing with one would shut every holder out for
    // good.
    let token = text.to_str().and_then(|text| text.parse().ok()).filter(|token| *token < 1 << 53);
    token.ok_or_else(|| {
        Failure::usage(format!(
            "QLOCK_FENCING_TOKEN is {}, which is not a fencing token",
            quoted(text.as_encoded_bytes())
        ))
    })
}
