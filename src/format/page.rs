//! A part of one node's hash, as it is read for copying to another. See `scan` in `lua/healing.lua`.

use std::time::Duration;

use redis::Value;

use super::holder;
use super::target::Mode;

/// The cursor with which a scan begins, and ends.
pub(crate) const FIRST_PAGE: &str = "0";

#[derive(Clone, Debug)]
pub(crate) struct Page {
    /// The id in the node's stamp when it was read.
    pub(crate) stamp_id: String,
    pub(crate) next: String,
    /// Fencing counters, in the form in which a node is told to raise them.
    pub(crate) counters: String,
    pub(crate) witnesses: Vec<Witness>,
}

/// What a node says that a key has, and for how much longer.
#[derive(Clone, Debug)]
pub(crate) struct Witness {
    pub(crate) key: Vec<u8>,
    pub(crate) of: Witnessed,
    pub(crate) left: Duration,
}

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
