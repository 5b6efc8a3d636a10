//! A node's papers: the fields of its hash that say how old its data is, and who uses it. They are
//! stored data: see `docs/keys.md` before a change. `lua/papers.lua` reads and changes them.

use std::collections::BTreeMap;
use std::time::Duration;

use redis::{Value, cmd};

use super::fault::Fault;
use super::info::Incarnation;
use super::keys::Keys;
use super::lists::{List, ListId};
use super::reply::{self, Rejection, accepted};
use super::stamp::Stamp;

/// In a stamp or an origin that is to be written, this stands for the server's clock.
const NOW: &str = "@";
/// A stamp is padded to this length, because one value this long makes the server keep a real hash
/// table instead of a list that it scans.
const STAMP_LENGTH: usize = 65;
/// A node grants nothing under a list of nodes that a conflicting list has replaced. A stamp names
/// at most this many such lists, the latest first.
const MOST_REPLACED: usize = 16;

/// The papers as they were read from one node. A field that the node lacks is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Papers {
    pub(crate) stamp: Stamp,
    origin: Vec<u8>,
    state: Vec<u8>,
    lists: Vec<u8>,
    /// This is the node's clock as the time since 1970.
    pub(crate) time: Duration,
    /// If the node would refuse a command that locking needs, this says why.
    pub(crate) refusal: Option<Fault>,
    /// If a change was not made because a list has a live lock, this is that list.
    pub(crate) in_use: Option<ListId>,
}

/// The record of when, and on which server, a client first met the data that a stamp names. The
/// quarantine is counted from then.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) incarnation: Incarnation,
    /// `met` is that moment on the node's clock, and `wall` is the same on that client's wall
    /// clock.
    pub(crate) met: Duration,
    pub(crate) wall: Duration,
    /// This is `met`, corrected for any jump that the node's clock has made. Once it is set, the
    /// node's clock alone decides when the quarantine is over.
    pub(crate) settled: Option<Duration>,
    /// The server is known to have run for this long before `met` without losing any data.
    pub(crate) head_start: Duration,
}

/// Whether a node has the data that the other nodes have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum FillState {
    /// Someone has said that the server is new, so it has forgotten nothing.
    New,
    /// The other nodes' data has been copied to it.
    Filled,
    /// The copying is under way. For each node that is being copied, the map has the cursor that
    /// the scan of its hash has reached. The map's keys come from those nodes' stamps.
    Filling(BTreeMap<String, String>),
}

/// A set of changes to a node's papers. The node makes them only if those fields and the stamp are
/// still as they were read, so that two clients cannot overwrite each other.
pub(crate) struct Amendment<'a> {
    papers: &'a Papers,
    // Each of these four is the new text of its field. An empty text leaves the field as it is.
    stamp: String,
    origin: String,
    state: String,
    lists: String,
    /// This has the ids of lists that must have no live lock, or else nothing is changed.
    idle: String,
}

fn words(bytes: &[u8]) -> Vec<&str> {
    str::from_utf8(bytes).unwrap_or_default().split(' ').collect()
}

fn time(millis: &str) -> Option<Duration> {
    millis.parse().ok().map(Duration::from_millis)
}

impl Origin {
    /// Writes the field `origin` for the data whose stamp has `id`, with `met` as the node's time.
    fn write(&self, id: &str, met: &str) -> String {
        let (server, wall) = (self.incarnation.write(), self.wall.as_millis());
        let settled = self.settled.map_or("-".into(), |since| since.as_millis().to_string());
        format!("{id} {server} {met} {wall} {settled} {}", self.head_start.as_millis())
    }
}

impl FillState {
    /// Writes the field `state` for the data whose stamp has `id`.
    pub(crate) fn write(&self, id: &str) -> String {
        match self {
            FillState::New => format!("{id} new"),
            FillState::Filled => format!("{id} filled"),
            FillState::Filling(cursors) => {
                let mut text = id.to_owned();
                for (source, cursor) in cursors {
                    text += &format!(" {source}={cursor}");
                }
                text
            }
        }
    }
}

impl Papers {
    /// Returns the command that reads the papers.
    pub(crate) fn ask(keys: &Keys) -> Vec<u8> {
        script(keys).get_packed_command()
    }

    pub(crate) fn read(reply: Value) -> Result<Papers, Rejection> {
        let values = reply::array(reply)?;
        let Ok([stamp, origin, state, lists, time, refusal, in_use]) = <[_; 7]>::try_from(values)
        else {
            return Err(Rejection::Garbled);
        };
        let bytes = |value| match value {
            Value::BulkString(bytes) => Ok(bytes),
            _ => Err(Rejection::Garbled),
        };
        Ok(Papers {
            stamp: Stamp(bytes(stamp)?),
            origin: bytes(origin)?,
            state: bytes(state)?,
            lists: bytes(lists)?,
            time: reply::time(time).map_err(Rejection::Refused)?,
            refusal: accepted(refusal).err(),
            in_use: str::from_utf8(&bytes(in_use)?).ok().and_then(ListId::parse),
        })
    }

    /// Returns the words of a field after its first, if that is the stamp's id. Otherwise the field
    /// describes earlier data, and nothing is returned.
    fn of_this_data<'a>(&self, field: &'a [u8]) -> Vec<&'a str> {
        let mut words = words(field);
        if words.first().copied() == self.stamp.id() { words.split_off(1) } else { Vec::new() }
    }

    pub(crate) fn origin(&self) -> Option<Origin> {
        let [run_id, followed, met, wall, settled, head_start] =
            self.of_this_data(&self.origin)[..]
        else {
            return None;
        };
        Some(Origin {
            incarnation: Incarnation::parse(run_id, followed),
            met: time(met)?,
            wall: time(wall)?,
            settled: time(settled),
            head_start: time(head_start)?,
        })
    }

    pub(crate) fn state(&self) -> FillState {
        match &self.of_this_data(&self.state)[..] {
            ["new"] => FillState::New,
            ["filled"] => FillState::Filled,
            cursors => {
                let pairs = cursors.iter().filter_map(|pair| pair.split_once('='));
                FillState::Filling(pairs.map(|(from, at)| (from.into(), at.into())).collect())
            }
        }
    }

    pub(crate) fn lists(&self) -> Vec<List> {
        String::from_utf8_lossy(&self.lists).lines().filter_map(List::parse).collect()
    }

    pub(crate) fn has_lists(&self, lists: &[List]) -> bool {
        self.lists == lists.iter().map(List::write).collect::<String>().as_bytes()
    }

    pub(crate) fn amend(&self) -> Amendment<'_> {
        let [stamp, origin, state, lists, idle] = Default::default();
        Amendment { papers: self, stamp, origin, state, lists, idle }
    }
}

impl Amendment<'_> {
    /// Writes a new stamp, which says that the node's data begins now.
    pub(crate) fn new_stamp(mut self, id: &str, server: &Incarnation, wall: Duration) -> Self {
        self.stamp = format!("{:-<STAMP_LENGTH$}", format!("{id} {NOW} "));
        self.first_met(id, server, wall)
    }

    /// Gives an origin to a stamp that has none, or whose origin names no server.
    pub(crate) fn adopt_stamp(self, server: &Incarnation, wall: Duration) -> Self {
        let id = self.papers.stamp.id().unwrap_or_default();
        self.first_met(id, server, wall)
    }

    fn first_met(mut self, id: &str, server: &Incarnation, wall: Duration) -> Self {
        let (incarnation, zero) = (server.clone(), Duration::ZERO);
        let origin = Origin { incarnation, met: zero, wall, settled: None, head_start: zero };
        (self.origin, self.state) = (origin.write(id, NOW), id.into());
        self
    }

    pub(crate) fn origin(mut self, origin: &Origin) -> Self {
        let id = self.papers.stamp.id().unwrap_or_default();
        self.origin = origin.write(id, &origin.met.as_millis().to_string());
        self
    }

    pub(crate) fn state(mut self, state: &FillState) -> Self {
        self.state = state.write(self.papers.stamp.id().unwrap_or_default());
        self
    }

    /// Replaces the lists, unless one of those that are `dropped` has a live lock.
    pub(crate) fn lists(mut self, kept: &[List], dropped: &[List]) -> Self {
        self.lists = kept.iter().map(List::write).collect();
        self.idle = dropped.iter().map(|list| format!("{} ", list.id)).collect();
        self
    }

    /// Writes in the stamp that the lists in `old` are replaced, and that `ours` is not. The node
    /// then grants nothing under them, and the changed stamp makes every client read the papers
    /// again.
    pub(crate) fn mark_replaced(mut self, old: &[List], ours: ListId, were_in_use: bool) -> Self {
        let (stamp, earlier) = (&self.papers.stamp, self.papers.stamp.replaced_lists());
        let mut ids: Vec<_> = old.iter().map(|list| list.id).collect();
        let Some((id, written)) = stamp.parts() else { return self };
        if ids.is_empty() && !earlier.contains(&ours) {
            return self;
        }
        for list in earlier {
            if list != ours && old.iter().all(|it| it.id != list) {
                ids.push(list);
            }
        }
        let ids: String = ids.iter().take(MOST_REPLACED).map(|id| format!(" !{id}")).collect();
        let before = stamp.last_replaced().map_or("-".into(), |at| at.as_millis().to_string());
        let when = if were_in_use { NOW } else { &before };
        self.stamp = format!("{id} {} {when}{ids}", written.as_millis());
        self
    }

    /// Returns the command that makes the changes, and then reads the papers.
    pub(crate) fn packed(&self, keys: &Keys, wall: Duration) -> Vec<u8> {
        let fields = [
            ("stamp", &self.papers.stamp.0, &self.stamp),
            ("origin", &self.papers.origin, &self.origin),
            ("state", &self.papers.state, &self.state),
            ("lists", &self.papers.lists, &self.lists),
        ];
        let mut call = script(keys);
        call.arg(wall.as_millis().to_string()).arg(&self.idle);
        for (field, old, new) in fields {
            if field == "stamp" || !new.is_empty() {
                call.arg(field).arg(old.as_slice()).arg(new);
            }
        }
        call.get_packed_command()
    }
}

fn script(keys: &Keys) -> redis::Cmd {
    cmd("EVAL").arg(include_str!("lua/papers.lua")).arg(1).arg(keys.hash()).take()
}
