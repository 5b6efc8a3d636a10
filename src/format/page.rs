//! A part of one node's hash, as it is read for copying to another. See `scan` in `lua/healing.lua`.

use std::time::Duration;

use redis::Value;

use super::holder;
use super::target::Mode;

/// A scan begins with this cursor, and has ended when it comes back.
pub(crate) const FIRST_PAGE: &str = "0";

/// One step of a scan through a node's hash.
#[derive(Clone, Debug)]
pub(crate) struct Page {
    /// This was the id in the node's stamp when the page was read.
    pub(crate) stamp_id: String,
    pub(crate) next: String,
    /// These are fencing counters, in the form in which a node is told to raise them.
    pub(crate) counters: String,
    pub(crate) witnesses: Vec<Witness>,
}

/// A node's copy of what one key holds, and how much longer that lasts.
#[derive(Clone, Debug)]
pub(crate) struct Witness {
    pub(crate) key: Vec<u8>,
    pub(crate) of: Witnessed,
    pub(crate) left: Duration,
}

/// The kinds of key that have a witness, each with its value.
#[derive(Clone, Debug)]
pub(crate) enum Witnessed {
    Lock(Mode, holder::Value),
    Tombstone(String),
    Record(Vec<u8>),
}

impl Page {
    pub(super) fn read(reply: Value) -> Option<Page> {
        let (stamp_id, next, counters, found): (_, String, _, Vec<Value>) =
            redis::from_redis_value(reply).ok()?;
        next.parse::<u64>().ok()?;
        let witnesses = found.into_iter().filter_map(witness).collect();
        Some(Page { stamp_id, next, counters, witnesses })
    }
}

fn witness(reply: Value) -> Option<Witness> {
    let (kind, key, marker, value, left): (String, _, String, Vec<u8>, _) =
        redis::from_redis_value(reply).ok()?;
    let of = match kind.as_str() {
        "held" => {
            let holder = holder::Value::parse(&value)?;
            let mode = match marker.strip_prefix("ql1 ").and_then(Mode::parse) {
                Some(shared) => shared,
                None if marker == holder.text => Mode::Exclusive,
                // The name has since gone to another holder, so this share is over.
                None => return None,
            };
            Witnessed::Lock(mode, holder)
        }
        "ended" => Witnessed::Tombstone(String::from_utf8(value).ok()?),
        _ => Witnessed::Record(value),
    };
    Some(Witness { key, of, left: Duration::from_millis(left) })
}
