//! What a call wants to lock: the names, and whether it shares them with others.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use super::invalid::Invalid;
use super::keys::{Keys, LockKey};
use crate::text::printable;

const MOST_NAMES: usize = 256;
const MOST_PERMITS: u16 = 1024;

/// The way in which a lock is held or asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// The holder is alone, as with a mutex or the write side of a read-write lock.
    Exclusive,
    /// The holder shares the lock with other readers.
    Read,
    /// The holder has one permit of a semaphore that has this many.
    Permit(u16),
}

impl Mode {
    pub(crate) fn permits(count: usize) -> Result<Mode, Invalid> {
        match u16::try_from(count) {
            Ok(count @ 1..=MOST_PERMITS) => Ok(Mode::Permit(count)),
            _ => Err(Invalid::new(format!(
                "a semaphore has 1 to {MOST_PERMITS} permits, and not {count}"
            ))),
        }
    }

    /// Returns the mode as it is stored: see `docs/keys.md`.
    pub(crate) fn word(self) -> Cow<'static, str> {
        match self {
            Mode::Exclusive => "exclusive".into(),
            Mode::Read => "readers".into(),
            Mode::Permit(count) => format!("permits={count}").into(),
        }
    }

    pub(crate) fn parse(word: &str) -> Option<Mode> {
        match word {
            "exclusive" => Some(Mode::Exclusive),
            "readers" => Some(Mode::Read),
            _ => Mode::permits(word.strip_prefix("permits=")?.parse().ok()?).ok(),
        }
    }
}

/// The names that one lock covers, and its mode. Only an exclusive lock has more than one name.
#[derive(Debug)]
pub(crate) struct Target {
    /// The names are sorted, and have no repeats.
    pub(crate) names: Box<[LockKey]>,
    pub(crate) mode: Mode,
}

impl Target {
    pub(crate) fn new(
        keys: &Keys,
        names: impl IntoIterator<Item = impl AsRef<[u8]>>,
        mode: Mode,
    ) -> Result<Target, Invalid> {
        let mut distinct = BTreeMap::new();
        for name in names {
            distinct.insert(name.as_ref().to_vec(), keys.lock(name.as_ref())?);
            if distinct.len() > MOST_NAMES {
                return Err(Invalid::new(format!(
                    "one lock can take at most {MOST_NAMES} different names"
                )));
            }
        }
        if distinct.is_empty() {
            return Err(Invalid::new("no lock names were given"));
        }
        Ok(Target { names: distinct.into_values().collect(), mode })
    }

    pub(crate) fn one(name: LockKey, mode: Mode) -> Target {
        Target { names: [name].into(), mode }
    }
}

/// Shows the first name in quotes, and how many more there are.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", printable(self.names[0].name()))?;
        match self.names.len() - 1 {
            0 => Ok(()),
            more => write!(f, " (and {more} more)"),
        }
    }
}
