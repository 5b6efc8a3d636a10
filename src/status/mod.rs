//! Who holds a name, and who waits for it.

mod force;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

pub use self::force::ForceRelease;
use crate::error::Error;
use crate::holder::{Holder, Process};
use crate::node::{NodeError, Sighting};
use crate::quorum::Quorum;
use crate::target::Mode;

/// One name as the nodes had it a moment ago. Use it to look, never to decide who may work.
///
/// It lists at most 1,024 readers and 1,024 waiters from each node.
#[derive(Clone, Debug)]
pub struct Status {
    name: Vec<u8>,
    holders: Vec<Holder>,
    waiters: Vec<Waiter>,
    nodes: Vec<NodeStatus>,
}

/// One name as one node has it.
#[derive(Clone, Debug)]
pub struct NodeStatus {
    node: Arc<str>,
    holders: Result<Vec<Holder>, NodeError>,
}

/// A call that is waiting in line. `Display` escapes control characters, and the getters do not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiter {
    mode: Mode,
    process: Process,
}

pub(crate) fn of_name(quorum: &Quorum, name: &[u8]) -> Result<Status, Error> {
    let key = quorum.keys().lock(name)?;
    let sightings = quorum.survey_majority("cannot read the lock", |visit| {
        Ok(visit.inspect(vec![key.clone()])?.pop().unwrap_or_default())
    })?;
    Ok(Status::new(quorum, name, sightings))
}

pub(crate) fn of_pattern(quorum: &Quorum, pattern: &[u8]) -> Result<Vec<Status>, Error> {
    let pattern = quorum.keys().pattern(pattern)?;
    let may_be_a_lock = |seen: &Sighting| {
        seen.key.as_ref().is_some_and(|key| key.expires_in.is_some() || !key.value.is_empty())
    };
    let mut found = quorum.survey_majority("cannot list locks", |visit| {
        Ok(visit.scan(&pattern, may_be_a_lock)?.into_iter().collect::<HashMap<_, _>>())
    })?;
    let names: BTreeSet<_> = found.iter().flatten().flat_map(HashMap::keys).cloned().collect();
    let statuses = names.iter().map(|name| {
        let sighting = |node: &mut Result<HashMap<_, _>, NodeError>| match node {
            Ok(names) => Ok(names.remove(name).unwrap_or_default()),
            Err(error) => Err(error.clone()),
        };
        Status::new(quorum, name, found.iter_mut().map(sighting).collect())
    });
    Ok(statuses.filter(Status::is_held).collect())
}

fn holders(sighting: &Sighting) -> Vec<Holder> {
    let Some(holder) = sighting.key.as_ref().map(Holder::of_key) else { return Vec::new() };
    let shares: Vec<_> =
        sighting.shares.iter().filter_map(|(value, left)| holder.share(value, *left)).collect();
    if shares.is_empty() { vec![holder] } else { shares }
}

impl Status {
    fn new(quorum: &Quorum, name: &[u8], sightings: Vec<Result<Sighting, NodeError>>) -> Status {
        // A node that did not answer may have anything, so it counts for whatever another has.
        let silent = sightings.iter().filter(|sighting| sighting.is_err()).count();
        let is_enough = |count: usize| quorum.is_majority(count + silent);

        let mut places = BTreeMap::new();
        for (entry, ticket) in sightings.iter().flatten().flat_map(|sighting| &sighting.places) {
            *places.entry((*ticket, entry)).or_insert(0) += 1;
        }
        let waiters = places.into_iter().filter(|(_, count)| is_enough(*count));
        let waiters = waiters.filter_map(|((_, entry), _)| Waiter::parse(entry)).collect();

        let view = |(node, sighting): (&crate::node::Node, Result<Sighting, _>)| NodeStatus {
            node: node.name().clone(),
            holders: sighting.map(|sighting| holders(&sighting)),
        };
        let nodes: Vec<_> = quorum.nodes().iter().zip(sightings).map(view).collect();
        let mut copies = BTreeMap::<_, Vec<_>>::new();
        for holder in nodes.iter().flat_map(NodeStatus::holders) {
            copies
                .entry((holder.since(), holder.id(), holder.is_foreign()))
                .or_default()
                .push(holder);
        }
        let longest = |copies: Vec<&Holder>| {
            copies.into_iter().max_by_key(|holder| holder.expires_in()).cloned()
        };
        let holders = copies
            .into_values()
            .filter(|copies| is_enough(copies.len()))
            .filter_map(longest)
            .collect();
        Status { name: name.to_vec(), holders, waiters, nodes }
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

    /// Those who wait, in the order in which they will be served.
    pub fn waiters(&self) -> &[Waiter] {
        &self.waiters
    }

    /// What each node has, in the order of configuration. This also shows what is left on a minority.
    pub fn nodes(&self) -> &[NodeStatus] {
        &self.nodes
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
    fn parse(entry: &[u8]) -> Option<Waiter> {
        let mut fields = str::from_utf8(entry).ok()?.splitn(3, ' ').skip(1);
        Some(Waiter {
            mode: Mode::parse(fields.next()?)?,
            process: Process::parse(fields.next()?)?,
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
