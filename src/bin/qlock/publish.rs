//! `publish`: replacing a file from inside a job. The doc comments here are the help text.

use std::env;
use std::io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
use std::path::PathBuf;

use clap::Args;
use quorumlock::PublishError;

use crate::exit::{Exit, Failure, LOST, SYSTEM, USAGE};
use crate::output::quoted;

pub const HELP: &str = "\
It takes the job's token from QLOCK_FENCING_TOKEN, and asks no server. If a holder with a larger
token has published there, it changes nothing and exits 76. The last token is kept beside the
target, in the folder .NAME.tokens.

Example:
  qlock run report -c './report.sh >/tmp/draft.$$ && qlock publish /tmp/draft.$$ /srv/report.csv'";

#[derive(Args)]
pub struct Publish {
    /// The file with the new contents, which is copied and left as it is
    source: PathBuf,
    /// The file to replace, at once and whole
    target: PathBuf,
}

pub fn publish(Publish { source, target }: &Publish) -> Exit {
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
    let Some(text) = env::var_os("QLOCK_FENCING_TOKEN").filter(|text| !text.is_empty()) else {
        return Err(Failure::usage(
            "publish works only inside a job, and QLOCK_FENCING_TOKEN is not set: use qlock run NAME -- COMMAND",
        ));
    };
    // No lock gives a token of 2^53 or more, so the mark of one would shut every holder out for good.
    let token = text.to_str().and_then(|text| text.parse().ok()).filter(|token| *token < 1 << 53);
    token.ok_or_else(|| {
        Failure::usage(format!(
            "QLOCK_FENCING_TOKEN is {}, which is not a fencing token",
            quoted(text.as_encoded_bytes())
        ))
    })
}
