//! The exit statuses. Scripts depend on them, so none may ever change.

use std::io;

use quorumlock::{Error, ErrorKind};

/// `doctor` found that locking is unsafe.
pub const UNSAFE: u8 = 1;
/// `check` found no recent success.
pub const OVERDUE: u8 = 1;
/// `each` left items undone.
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

/// A command ends with an exit status, or with a failure that has one.
pub type Exit = Result<u8, Failure>;

/// Why a command did not succeed. The `message` goes to standard error, unless it is empty.
pub struct Failure {
    pub code: u8,
    pub message: String,
    /// The signal that this process is to die by, if it can. A shell shows that as the `code`.
    pub signal: Option<i32>,
}

/// Returns the status that a shell shows for a process that this signal has killed.
pub fn status_for_signal(number: i32) -> u8 {
    u8::try_from(128 + number).unwrap_or(u8::MAX)
}

impl Failure {
    pub fn new(code: u8, message: impl Into<String>) -> Failure {
        Failure { code, message: message.into(), signal: None }
    }

    pub fn by_signal(number: i32) -> Failure {
        Failure { code: status_for_signal(number), message: String::new(), signal: Some(number) }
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
            _ if error.is_system_refusal() => SYSTEM,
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
