//! Who holds a lock, and the value that says so. The value is stored data: see `docs/keys.md`.

use std::fmt;
use std::time::{Duration, SystemTime};

use uuid::Uuid;

use super::remarks::{Ending, Remarks};
use super::target::{Mode, Target};
use crate::text::printable;

const FORMAT: &str = "ql1";
pub(crate) const LONGEST_LABEL: usize = 256;

/// A client's process id and host name, from which it writes the values of its holders and waiters.
#[derive(Debug)]
pub(crate) struct Signature(String);

impl Signature {
    pub(crate) fn new(pid: u32, host: &[u8]) -> Signature {
        Signature(format!("{pid} {}", printable(host).replace(' ', "_")))
    }

    /// Returns the text `PID HOST`.
    pub(crate) fn process(&self) -> &str {
        &self.0
    }

    /// Writes the value that a holder stores in the lock's key. A permit holder's value starts with
    /// its slot.
    pub(crate) fn value(
        &self,
        slot: Option<u16>,
        id: Uuid,
        since: Duration,
        label: &str,
    ) -> String {
        let slot = slot.map(|slot| format!("{slot} ")).unwrap_or_default();
        format!(
            "{slot}{FORMAT} {} {} {}{}{label}",
            id.simple(),
            since.as_millis(),
            self.0,
            gap(label)
        )
    }

    /// Writes a waiter's entry in a lock's queue.
    pub(crate) fn waiter(&self, client: Uuid, number: u64, target: &Target, label: &str) -> String {
        let mode = target.mode.word();
        format!("{}:{number} {mode} {}{}{label}", client.simple(), self.0, gap(label))
    }
}

fn gap(label: &str) -> &'static str {
    if label.is_empty() { "" } else { " " }
}

/// The process behind a holder or a waiter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) host: String,
    pub(crate) label: Option<String>,
}

impl Process {
    pub(crate) fn parse(text: &str) -> Option<Process> {
        let mut fields = text.splitn(3, ' ');
        Some(Process {
            pid: fields.next()?.parse().ok()?,
            host: fields.next()?.to_owned(),
            label: fields.next().map(str::to_owned),
        })
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pid {} on {}", self.pid, printable(&self.host))?;
        if let Some(label) = &self.label {
            write!(f, " ({})", printable(label))?;
        }
        Ok(())
    }
}

/// The text that a holder stores in a lock's key, and the fields that were read from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    pub(crate) text: String,
    pub(crate) id: Uuid,
    since: SystemTime,
    process: Process,
}

impl Value {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Value> {
        let text = str::from_utf8(bytes).ok()?;
        let without_slot = match text.split_once(' ') {
            Some((slot, rest)) if slot.parse::<u16>().is_ok() => rest,
            _ => text,
        };
        let mut fields = without_slot.splitn(4, ' ');
        if fields.next()? != FORMAT {
            return None;
        }
        Some(Value {
            text: text.to_owned(),
            id: Uuid::try_parse(fields.next()?).ok()?,
            since: SystemTime::UNIX_EPOCH
                .checked_add(Duration::from_millis(fields.next()?.parse().ok()?))?,
            process: Process::parse(fields.next()?)?,
        })
    }
}

/// Whatever one node has under a lock's key, whoever wrote it.
#[derive(Clone, Debug)]
pub(crate) struct StoredKey {
    pub(crate) key_type: String,
    /// This is empty for another program's key, whose value may be anything.
    pub(crate) value: Vec<u8>,
    pub(crate) expires_in: Option<Duration>,
}

/// Whoever holds a lock, as a server reported it.
///
/// A holder is *foreign* if its key is another lock library's, or not a lock at all. Nothing is
/// known about a foreign holder except when it expires.
///
/// In a busy error, all readers or permit holders appear as one holder that has no process.
/// [`Client::status`](crate::Client::status) lists each of them. Only a status has the
/// [`fencing_token`](Holder::fencing_token), the [`program`](Holder::program), and whether the
/// holder was released or broken.
///
/// `Display` escapes control characters, and the getters do not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    owner: Owner,
    mode: Mode,
    expires_in: Option<Duration>,
    pub(crate) remarks: Remarks,
}

/// Who a lock's key belongs to. That is one holder, a group of readers or permit holders, or
/// another program.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Owner {
    One(Value),
    Several,
    Foreign { key_type: String },
}

impl Holder {
    /// Reads who holds a lock from its key.
    pub(crate) fn of_key(key: &StoredKey) -> Holder {
        let word = str::from_utf8(&key.value)
            .ok()
            .and_then(|text| text.strip_prefix(FORMAT)?.strip_prefix(' '));
        let (owner, mode) = match (Value::parse(&key.value), word.and_then(Mode::parse)) {
            (Some(value), _) => (Owner::One(value), Mode::Exclusive),
            (None, Some(mode)) => (Owner::Several, mode),
            (None, None) => {
                (Owner::Foreign { key_type: printable(&key.key_type) }, Mode::Exclusive)
            }
        };
        Holder { owner, mode, expires_in: key.expires_in, remarks: Remarks::default() }
    }

    /// Makes one member of the group of readers or permit holders that `self` stands for.
    pub(crate) fn share(&self, value: &[u8], expires_in: Duration) -> Option<Holder> {
        Some(Holder {
            owner: Owner::One(Value::parse(value)?),
            mode: self.mode,
            expires_in: Some(expires_in),
            remarks: Remarks::default(),
        })
    }

    pub(crate) fn value(&self) -> Option<&Value> {
        match &self.owner {
            Owner::One(value) => Some(value),
            Owner::Several | Owner::Foreign { .. } => None,
        }
    }

    /// Returns whether something other than quorumlock wrote the key.
    pub fn is_foreign(&self) -> bool {
        matches!(self.owner, Owner::Foreign { .. })
    }

    /// Returns how the lock is held. A foreign holder counts as exclusive.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Returns the holder's id, which is new each time a lock is taken.
    /// [`ForceRelease::if_holder`](crate::ForceRelease::if_holder) takes it.
    pub fn id(&self) -> Option<String> {
        Some(self.value()?.id.simple().to_string())
    }

    /// Returns the holder's host name.
    pub fn host(&self) -> Option<&str> {
        Some(&self.value()?.process.host)
    }

    /// Returns the holder's process id.
    pub fn pid(&self) -> Option<u32> {
        Some(self.value()?.process.pid)
    }

    /// Returns the label that the holder gave its lock, if any.
    pub fn label(&self) -> Option<&str> {
        self.value()?.process.label.as_deref()
    }

    /// Returns when the holder took the lock, by its own wall clock.
    pub fn since(&self) -> Option<SystemTime> {
        Some(self.value()?.since)
    }

    /// Returns how long the key had left when it was read, or `None` if it never expires.
    pub fn expires_in(&self) -> Option<Duration> {
        self.expires_in
    }

    /// Returns the holder's fencing token, if it keeps a [note](crate::Mutex::program). This is
    /// known in a [`Status`](crate::Status), and not in a busy error.
    pub fn fencing_token(&self) -> Option<u64> {
        Some(self.remarks.note.as_ref()?.token)
    }

    /// Returns the name of the holder's program, if it keeps a [note](crate::Mutex::program).
    pub fn program(&self) -> Option<&str> {
        Some(&self.remarks.note.as_ref()?.program)
    }

    /// Returns whether the holder has released the lock, so that only its `min_hold` keeps others
    /// out.
    pub fn is_min_hold_mark(&self) -> bool {
        self.remarks.ending == Some(Ending::Released)
    }

    /// Returns whether someone has forced the holder's release, so that it cannot renew.
    pub fn is_broken(&self) -> bool {
        matches!(self.remarks.ending, Some(Ending::Forced(_)))
    }

    /// Returns the [reason](crate::ForceRelease::reason) that was given for a forced release, if
    /// any.
    pub fn break_reason(&self) -> Option<&str> {
        match &self.remarks.ending {
            Some(Ending::Forced(reason)) if !reason.is_empty() => Some(reason),
            _ => None,
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.owner, self.mode) {
            (Owner::One(value), _) => write!(f, "{}", value.process)?,
            (Owner::Several, Mode::Permit(permits)) => write!(f, "a semaphore of {permits}")?,
            (Owner::Several, _) => write!(f, "a group of readers")?,
            (Owner::Foreign { key_type }, _) => write!(f, "another program's {key_type} key")?,
        }
        match self.expires_in {
            Some(left) => write!(f, ", which expires in {:.1} s", left.as_secs_f64()),
            None => write!(f, ", which has no expiry and stays until someone deletes it"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn holder(value: &[u8]) -> Holder {
        Holder::of_key(&StoredKey {
            key_type: "string".into(),
            value: value.to_vec(),
            expires_in: None,
        })
    }

    #[test]
    fn a_format_1_value_is_read_whole() {
        let value = b"ql1 0123456789abcdef0123456789abcdef 1700000000123 42 web-1 two words";
        let holder = holder(value);
        let since = SystemTime::UNIX_EPOCH + Duration::from_millis(1_700_000_000_123);
        assert_eq!(holder.since(), Some(since));
        assert_eq!(holder.pid(), Some(42));
        assert_eq!(holder.host(), Some("web-1"));
        assert_eq!(holder.label(), Some("two words"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_label_survives_the_value(label in "(?s).{1,40}", slot: Option<u16>) {
            let value = Signature::new(1, b"a host").value(slot, Uuid::nil(), Duration::ZERO, &label);
            let holder = holder(value.as_bytes());
            prop_assert_eq!(holder.label(), Some(label.as_str()));
            prop_assert!(!holder.to_string().contains(char::is_control));
        }

        #[test]
        fn any_other_bytes_are_a_foreign_holder(bytes in any::<Vec<u8>>()) {
            let value = [b"ql1 ", bytes.as_slice()].concat();
            prop_assert!(holder(&value).is_foreign());
        }
    }
}
