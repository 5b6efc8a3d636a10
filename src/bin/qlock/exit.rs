//! Exit statuses. Scripts depend on them.

use std::{io, thread};

use quorumlock::{Error, ErrorKind};

pub const UNSAFE: u8 = 1;
pub const OVERDUE: u8 = 1;
pub const UNFINISHED: u8 = 1;
pub const USAGE: u8 = 64;
pub const UNAVAILABLE: u8 = 69;
pub const SYSTEM: u8 = 71;
pub const BUSY: u8 = 75;
pub const LOST: u8 = 76;
pub const OUT_OF_ATTEMPTS: u8 = 77;
pub const MAX_HOLD: u8 = 124;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// The library's words for it too. It has no kind of error for this, since to it a node is unavailable.
const NO_THREAD: &str = "cannot start a thread";

/// How a command ends.
pub type Exit = Result<u8, Failure>;

/// An exit status, and what to say on standard error if anything.
pub struct Failure {
    pub code: u8,
    pub message: String,
    /// The signal that this process is to die by, if it can. A shell shows that as the `code`.
    pub signal: Option<i32>,
}

pub fn by_signal(number: i32) -> u8 {
    u8::try_from(128 + number).unwrap_or(u8::MAX)
}

/// Starts a thread that nobody waits for.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let started = thread::Builder::new().spawn(work);
    started.map(drop).map_err(|error| io::Error::other(format!("{NO_THREAD}: {error}")))
}

impl Failure {
    pub fn new(code: u8, message: impl Into<String>) -> Failure {
        Failure { code, message: message.into(), signal: None }
    }

    pub fn by_signal(number: i32) -> Failure {
        Failure { code: by_signal(number), message: String::new(), signal: Some(number) }
    }

    pub fn usage(message: impl Into<String>) -> Failure {
        Failure::new(USAGE, message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::from(&error)
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Failure {
        let code = match error.kind() {
            ErrorKind::Busy => BUSY,
            ErrorKind::Lost => LOST,
            ErrorKind::OutOfAttempts => OUT_OF_ATTEMPTS,
            ErrorKind::Config => USAGE,
            _ if error.to_string().contains(NO_THREAD) => SYSTEM,
            _ => UNAVAILABLE,
        };
        Failure::new(code, error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::new(SYSTEM, error.to_string())
    }
}
