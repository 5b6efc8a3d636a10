//! Who holds a name, and who waits for it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::quorum::{Node, Quorum};
use crate::format::fault::NodeError;
use crate::format::holder::{Holder, Process};
use crate::format::remarks::{Ending, Remarks};
use crate::format::reply::Contents;
use crate::format::target::Mode;

/// The state of one lock, as the nodes had it a moment ago. Use it to look, never to decide who may
/// work.
///
/// It lists at most 1,024 readers and 1,024 waiters from each node.
#[derive(Clone, Debug)]
pub struct Status {
    name: Vec<u8>,
    holders: Vec<Holder>,
    leftovers: Vec<Holder>,
    waiters: Vec<Waiter>,
    nodes: Vec<NodeStatus>,
}

/// What [`Client::scan_with_limit`](crate::Client::scan_with_limit) found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The locks, in the order of their names.
    pub locks: Vec<Status>,
    /// Whether other programs' keys were left out, because a node has too many of them.
    pub omits_foreign: bool,
}

/// The state of one lock on one node.
#[derive(Clone, Debug)]
pub struct NodeStatus {
    node: Arc<str>,
    holders: Result<Vec<Holder>, NodeError>,
}

/// A call that is waiting in the queue. `Display` escapes control characters, and the getters do not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter {
    mode: Mode,
    process: Process,
    ticket: u64,
}

/// Returns the holders that one node has for a name.
pub(crate) fn holders(contents: &Contents) -> Vec<Holder> {
    let Some(holder) = contents.key.as_ref().map(Holder::of_key) else { return Vec::new() };
    let shares: Vec<_> =
        contents.shares.iter().filter_map(|(value, left)| holder.share(value, *left)).collect();
    let mut holders = if shares.is_empty() { vec![holder] } else { shares };
    for (id, remarks) in &contents.remarks {
        let theirs =
            holders.iter_mut().find(|holder| holder.value().is_some_and(|value| value.id == *id));
        if let Some(holder) = theirs {
            holder.remarks = remarks.clone();
        }
    }
    holders
}

/// Merges the nodes' copies of one holder. It takes the copy that expires last, and adds the newest
/// note and any ending that the copies show.
///
/// An undo can leave a release's tombstone on a few nodes. So the holder counts as released only if
/// the number of copies that say so `is_enough`.
pub(super) fn merged(copies: &[&Holder], is_enough: impl Fn(usize) -> bool) -> Option<Holder> {
    let marks: Vec<_> = copies.iter().copied().filter(|copy| copy.is_min_hold_mark()).collect();
    let (copies, ending) = match !marks.is_empty() && is_enough(marks.len()) {
        true => (&marks[..], Some(Ending::Released)),
        false => {
            let broken = copies.iter().filter(|copy| copy.is_broken());
            let broken = broken.max_by_key(|copy| copy.break_reason());
            (copies, broken.and_then(|copy| copy.remarks.ending.clone()))
        }
    };
    let mut holder = (*copies.iter().max_by_key(|copy| copy.expires_in())?).clone();
    let note = copies.iter().filter_map(|copy| copy.remarks.note.as_ref()).max().cloned();
    holder.remarks = Remarks { note, ending };
    Some(holder)
}

impl Status {
    /// Puts together what the nodes have of `name`. `seen` has one answer for each node.
    pub(crate) fn new(
        quorum: &Quorum,
        name: &[u8],
        seen: Vec<Result<Contents, NodeError>>,
    ) -> Status {
        // A node that did not answer may have anything, so it counts for whatever another has.
        let silent = seen.iter().filter(|contents| contents.is_err()).count();
        let is_enough = |count: usize| quorum.is_majority(count + silent);

        let mut places = BTreeMap::new();
        for (entry, ticket) in seen.iter().flatten().flat_map(|contents| &contents.places) {
            *places.entry((*ticket, entry)).or_insert(0) += 1;
        }
        let waiters = places.into_iter().filter(|(_, count)| is_enough(*count));
        let waiters =
            waiters.filter_map(|((ticket, entry), _)| Waiter::parse(entry, ticket)).collect();

        let view = |(node, contents): (&Node, Result<Contents, _>)| NodeStatus {
            node: node.name.clone(),
            holders: contents.map(|contents| holders(&contents)),
        };
        let nodes: Vec<_> = quorum.nodes.iter().zip(seen).map(view).collect();
        let mut copies = BTreeMap::<_, Vec<_>>::new();
        for holder in nodes.iter().flat_map(NodeStatus::holders) {
            copies
                .entry((holder.since(), holder.id(), holder.is_foreign()))
                .or_default()
                .push(holder);
        }
        let merged = |copies: Vec<&Holder>| merged(&copies, is_enough);
        let (held, left): (Vec<_>, Vec<_>) =
            copies.into_values().partition(|copies| is_enough(copies.len()));
        let holders = held.into_iter().filter_map(merged).collect();
        let leftovers =
            left.into_iter().filter_map(merged).filter(|holder| holder.value().is_some()).collect();
        Status { name: name.to_vec(), holders, leftovers, waiters, nodes }
    }

    /// The lock's name, without the prefix.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// Whether it has any [`holders`](Status::holders).
    pub fn is_held(&self) -> bool {
        !self.holders.is_empty()
    }

    /// Those who have a majority, or may have one on the nodes that did not answer, oldest first.
    pub fn holders(&self) -> &[Holder] {
        &self.holders
    }

    /// Those whose key is on too few nodes to hold the lock, oldest first. Other programs' keys are
    /// not among them.
    ///
    /// Such a key is left when a node misses a release, and is also seen for a moment while a vote
    /// is under way. It costs the lock that node's vote until it expires, or a [forced
    /// release](crate::Client::force_release) deletes it.
    pub fn leftovers(&self) -> &[Holder] {
        &self.leftovers
    }

    /// Those who wait, in the order in which they will be served.
    pub fn waiters(&self) -> &[Waiter] {
        &self.waiters
    }

    /// What each node has, in the order of configuration. This also shows what is left on a minority.
    pub fn nodes(&self) -> &[NodeStatus] {
        &self.nodes
    }

    /// The error of the first node on which another program has overwritten one of this name's keys.
    /// Such a node cannot say who holds the name.
    pub fn overwritten_key(&self) -> Option<&NodeError> {
        self.nodes.iter().filter_map(NodeStatus::error).find(|error| error.is_overwritten_key())
    }

    /// The nodes that have `holder`.
    pub fn nodes_of(&self, holder: &Holder) -> Vec<&str> {
        let is_same = |other: &Holder| {
            other.value() == holder.value() && other.is_foreign() == holder.is_foreign()
        };
        self.nodes
            .iter()
            .filter(|node| node.holders().iter().any(is_same))
            .map(NodeStatus::node)
            .collect()
    }
}

impl NodeStatus {
    /// The node, as `host:port`, `host:port/service` or the path of its socket.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// The holders that this node has. There are none if it did not answer.
    pub fn holders(&self) -> &[Holder] {
        self.holders.as_deref().unwrap_or_default()
    }

    /// Why the node did not answer, if it did not.
    pub fn error(&self) -> Option<&NodeError> {
        self.holders.as_ref().err()
    }
}

impl Waiter {
    fn parse(entry: &[u8], ticket: u64) -> Option<Waiter> {
        let mut fields = str::from_utf8(entry).ok()?.splitn(3, ' ').skip(1);
        Some(Waiter {
            mode: Mode::parse(fields.next()?)?,
            process: Process::parse(fields.next()?)?,
            ticket,
        })
    }

    /// How it wants to hold the lock.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The waiter's host name.
    pub fn host(&self) -> &str {
        &self.process.host
    }

    /// The waiter's process id.
    pub fn pid(&self) -> u32 {
        self.process.pid
    }

    /// About when it joined the queue, by the nodes' clocks.
    pub fn since(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(self.ticket))
    }

    /// The label that the waiter gave its lock, if any.
    pub fn label(&self) -> Option<&str> {
        self.process.label.as_deref()
    }
}

impl fmt::Display for Waiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.process.fmt(f)
    }
}
