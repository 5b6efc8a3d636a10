//! A client's list of nodes, as each of those nodes keeps it. It is stored data: see `docs/keys.md`.

use std::fmt;
use std::time::Duration;

use super::keys::fnv;
use crate::text::printable;

/// The id of a list of nodes. Two lists with the same members have the same id, whatever their
/// order or spelling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ListId(pub(super) u32);

/// One client's list of nodes. A node keeps these so that clients whose majorities need not overlap
/// find out about each other.
#[derive(Clone, Debug)]
pub(crate) struct List {
    pub(crate) id: ListId,
    /// The client last knew all of this to be true at this time, first on the node's clock and then
    /// on its own wall clock.
    pub(crate) as_of: (Duration, Duration),
    pub(crate) members: Vec<Member>,
}

/// One node of a list.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    /// This is the id in the node's stamp, unless the client never reached it.
    pub(crate) stamp_id: Option<String>,
    /// This is how the client spells the node's address.
    pub(crate) name: String,
}

impl ListId {
    pub(crate) fn of<'a>(stamp_ids: impl Iterator<Item = Option<&'a str>>) -> ListId {
        ListId(stamp_ids.map(|id| fnv(id.unwrap_or("?").as_bytes())).fold(0, u32::wrapping_add))
    }

    pub(super) fn parse(text: &str) -> Option<ListId> {
        u32::from_str_radix(text, 16).ok().map(ListId)
    }

    pub(super) fn digits(self) -> [u8; 8] {
        std::array::from_fn(|at| b"0123456789abcdef"[(self.0 >> (28 - 4 * at)) as usize & 15])
    }
}

impl fmt::Display for ListId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl Member {
    pub(crate) fn new(stamp_id: Option<&str>, name: &str) -> Member {
        Member { stamp_id: stamp_id.map(str::to_owned), name: printable(name).replace(' ', "_") }
    }
}

impl List {
    /// Writes the list's line in the field `lists`.
    pub(super) fn write(&self) -> String {
        let (on_node, on_wall) = (self.as_of.0.as_millis(), self.as_of.1.as_millis());
        let member = |member: &Member| {
            format!(" {}={}", member.stamp_id.as_deref().unwrap_or("?"), member.name)
        };
        let members: String = self.members.iter().map(member).collect();
        format!("{} {on_node} {on_wall}{members}\n", self.id)
    }

    pub(super) fn parse(line: &str) -> Option<List> {
        let [id, on_node, on_wall, members @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let time = |millis: &str| millis.parse().ok().map(Duration::from_millis);
        let member = |word: &&str| {
            let (stamp_id, name) = word.split_once('=')?;
            Some(Member { stamp_id: (stamp_id != "?").then(|| stamp_id.into()), name: name.into() })
        };
        Some(List {
            id: ListId::parse(id)?,
            as_of: (time(on_node)?, time(on_wall)?),
            members: members.iter().map(member).collect::<Option<_>>()?,
        })
    }
}

/// Shows the members' names.
impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.members.iter().map(|member| printable(&member.name)).collect();
        write!(f, "({})", names.join(", "))
    }
}
