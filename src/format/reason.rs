//! Why a run did not succeed, and how a job's record says that. It is stored data: see
//! `docs/keys.md`.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::text::{printable, shortened};

/// A record keeps at most this many bytes of a reason's text.
const LONGEST_TEXT: usize = 256;

/// The reason why a run of a job did not succeed. Any error converts into one, so `?` works in the
/// closure given to [`OnceEach::run_on`](crate::OnceEach::run_on).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Its program exited with this status.
    ExitStatus(i32),
    /// Its program was killed by this signal.
    Signal(i32),
    /// It was told to stop by this signal. Such a run does not count as an attempt.
    Interrupted(i32),
    /// It was given up before its work began. Such a run does not count as an attempt.
    NotStarted,
    /// It reached its `max_hold`.
    MaxHold,
    /// Its lock was lost.
    LockLost,
    /// It failed with this message, of which a record keeps the first 256 bytes.
    Text(String),
}

impl Reason {
    /// Whether the run was cut short and did not fail by itself, so that it uses up no attempt.
    pub(crate) fn is_interruption(&self) -> bool {
        matches!(self, Reason::Interrupted(_) | Reason::NotStarted)
    }

    /// Returns the exit status with which a shell, or `qlock`, would report this reason.
    pub(crate) fn exit_status(&self) -> Option<i32> {
        match *self {
            Reason::ExitStatus(status) => Some(status),
            Reason::Signal(signal) | Reason::Interrupted(signal) => signal.checked_add(128),
            Reason::MaxHold => Some(124),
            Reason::LockLost => Some(76),
            Reason::NotStarted | Reason::Text(_) => None,
        }
    }

    pub(super) fn write(&self) -> String {
        match self {
            Reason::ExitStatus(status) => format!("status:{status}"),
            Reason::Signal(signal) => format!("signal:{signal}"),
            Reason::Interrupted(signal) => format!("interrupted:{signal}"),
            Reason::NotStarted => "not-started".into(),
            Reason::MaxHold => "max-hold".into(),
            Reason::LockLost => "lock-lost".into(),
            Reason::Text(text) => {
                format!("text:{}", encode(shortened(text, LONGEST_TEXT)))
            }
        }
    }

    pub(super) fn parse(text: &str) -> Option<Reason> {
        Some(match text.split_once(':').unwrap_or((text, "")) {
            ("status", status) => Reason::ExitStatus(status.parse().ok()?),
            ("signal", signal) => Reason::Signal(signal.parse().ok()?),
            ("interrupted", signal) => Reason::Interrupted(signal.parse().ok()?),
            ("not-started", _) => Reason::NotStarted,
            ("max-hold", _) => Reason::MaxHold,
            ("lock-lost", _) => Reason::LockLost,
            ("text", text) => Reason::Text(decode(text)?),
            _ => return None,
        })
    }
}

/// Encodes a user's text as one word, so that its spaces and line ends cannot break a record's
/// line.
pub(super) fn encode(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(text)
}

pub(super) fn decode(word: &str) -> Option<String> {
    String::from_utf8(URL_SAFE_NO_PAD.decode(word).ok()?).ok()
}

impl<E: std::error::Error> From<E> for Reason {
    fn from(error: E) -> Reason {
        Reason::Text(error.to_string())
    }
}

/// Control characters in a text are escaped.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reason::ExitStatus(status) => write!(f, "exit status {status}"),
            Reason::Signal(signal) => write!(f, "killed by signal {signal}"),
            Reason::Interrupted(signal) => write!(f, "told to stop by signal {signal}"),
            Reason::NotStarted => f.write_str("it was given up before its work began"),
            Reason::MaxHold => f.write_str("its time limit was reached"),
            Reason::LockLost => f.write_str("its lock was lost"),
            Reason::Text(text) => write!(f, "{}", printable(text)),
        }
    }
}
