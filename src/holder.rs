//! Who holds a lock, and the value that says so. The value is stored data: see `docs/keys.md`.

use std::fmt;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use uuid::Uuid;

use crate::text::printable;

const FORMAT: &str = "ql1";
pub(crate) const LONGEST_LABEL: usize = 256;

/// This process's part of every value.
static HOST: LazyLock<String> = LazyLock::new(|| {
    let name = gethostname::gethostname();
    printable(name.as_encoded_bytes()).replace(' ', "_")
});

/// Writes the values of one client.
#[derive(Debug)]
pub(crate) struct Signature(String);

impl Signature {
    pub(crate) fn of_this_process() -> Signature {
        Signature(format!("{} {}", std::process::id(), *HOST))
    }

    pub(crate) fn value(&self, id: Uuid, since: Duration, label: &str) -> String {
        let gap = if label.is_empty() { "" } else { " " };
        let (id, since) = (id.simple(), since.as_millis());
        format!("{FORMAT} {id} {since} {}{gap}{label}", self.0)
    }
}

/// Whoever holds a lock, as a server reported it.
///
/// The key may be *foreign*: another lock library's, or not a lock at all. Nothing is known about
/// a foreign holder but its expiry. `Display` escapes control characters; the getters do not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    owner: Owner,
    expires_in: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Owner {
    Ours(Process),
    Foreign { key_type: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Process {
    since: SystemTime,
    pid: u32,
    host: String,
    label: Option<String>,
}

impl Process {
    fn parse(value: &[u8]) -> Option<Process> {
        let mut fields = str::from_utf8(value).ok()?.splitn(6, ' ');
        fields.next().filter(|format| *format == FORMAT)?;
        Uuid::try_parse(fields.next()?).ok()?;
        let since = Duration::from_millis(fields.next()?.parse().ok()?);
        Some(Process {
            since: SystemTime::UNIX_EPOCH.checked_add(since)?,
            pid: fields.next()?.parse().ok()?,
            host: fields.next()?.to_owned(),
            label: fields.next().map(str::to_owned),
        })
    }
}

impl Holder {
    pub(crate) fn new(key_type: &str, value: &[u8], expires_in: Option<Duration>) -> Holder {
        let foreign = || Owner::Foreign { key_type: printable(key_type) };
        let owner = Process::parse(value).map_or_else(foreign, Owner::Ours);
        Holder { owner, expires_in }
    }

    fn process(&self) -> Option<&Process> {
        match &self.owner {
            Owner::Ours(process) => Some(process),
            Owner::Foreign { .. } => None,
        }
    }

    /// Whether something other than quorumlock wrote the key.
    pub fn is_foreign(&self) -> bool {
        self.process().is_none()
    }

    /// The holder's host name.
    pub fn host(&self) -> Option<&str> {
        Some(&self.process()?.host)
    }

    /// The holder's process id.
    pub fn pid(&self) -> Option<u32> {
        Some(self.process()?.pid)
    }

    /// The label that the holder gave its lock, if any.
    pub fn label(&self) -> Option<&str> {
        self.process()?.label.as_deref()
    }

    /// When the holder took the lock, by its own wall clock.
    pub fn since(&self) -> Option<SystemTime> {
        Some(self.process()?.since)
    }

    /// How long the key had left when it was read, or `None` if it never expires.
    pub fn expires_in(&self) -> Option<Duration> {
        self.expires_in
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.owner {
            Owner::Ours(process) => {
                write!(f, "pid {} on {}", process.pid, printable(&process.host))?;
                if let Some(label) = &process.label {
                    write!(f, " ({})", printable(label))?;
                }
            }
            Owner::Foreign { key_type } => write!(f, "another program's {key_type} key")?,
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

    #[test]
    fn a_format_1_value_is_read_whole() {
        let value = b"ql1 0123456789abcdef0123456789abcdef 1700000000123 42 web-1 two words";
        let holder = Holder::new("string", value, None);
        let since = SystemTime::UNIX_EPOCH + Duration::from_millis(1_700_000_000_123);
        assert_eq!(holder.since(), Some(since));
        assert_eq!(holder.pid(), Some(42));
        assert_eq!(holder.host(), Some("web-1"));
        assert_eq!(holder.label(), Some("two words"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_label_survives_the_value(label in "(?s).{1,40}") {
            let value = Signature::of_this_process().value(Uuid::nil(), Duration::ZERO, &label);
            let holder = Holder::new("string", value.as_bytes(), None);
            prop_assert_eq!(holder.label(), Some(label.as_str()));
            prop_assert!(!holder.to_string().contains(char::is_control));
        }

        #[test]
        fn any_other_bytes_are_a_foreign_holder(bytes in any::<Vec<u8>>()) {
            let value = [b"ql1 ", bytes.as_slice()].concat();
            prop_assert!(Holder::new("string", &value, None).is_foreign());
        }
    }
}
