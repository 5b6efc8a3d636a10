//! Telling a node under which list of nodes we lock, and refusing a list that need not overlap with one in use.
//!
//! Say one host lists the servers (a), and another (a, b, c). The first holds a lock on a, and the
//! second could win it on b and c. So a keeps the list (a), and the second host is refused when it
//! tells a its own. If (a) has no live lock, the second host puts that list out instead, and alters
//! a's stamp so that the first host finds out with its next vote.

use std::time::Duration;

use super::ends::Ends;
use super::meeting::{MOST_TRIES, Meetings};
use super::trust::{Entry, Trust};
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::greeting::Greeting;
use crate::format::lists::{List, ListId, Member};
use crate::moment::Moment;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::pause;
use crate::protocol::vote::set::NodeSet;
use crate::protocol::vote::tally::Tally;
use crate::sync::lock;

/// A client relies on a node's word that its list is still there for this long. After that it gives the
/// node a moment to answer before it takes a lock without it. Whoever puts a list out waits as long.
pub(crate) const RELIED_ON: Duration = Duration::from_millis(250);
/// A client tells a node its list again after this long, so nobody relies on one that is much older.
const RENEWED_AFTER: Duration = Duration::from_secs(600);
/// With more lists than this, a node is rid of those that nobody relies on.
const FEW_LISTS: usize = 8;

/// One lane's listing with its node.
pub(super) struct Listing {
    due: Moment,
}

impl Listing {
    pub(super) fn new() -> Listing {
        Listing { due: Moment::NEVER }
    }

    pub(super) fn is_due(&self, quorum: &Quorum, node: usize, now: Moment) -> bool {
        let trust = lock(&quorum.trust);
        now >= self.due
            || trust.entry(node).is_none_or(|entry| entry.listed_as != Some(trust.list()))
    }

    /// Tells the node our list. The inner error is why it must grant us nothing. After the outer one
    /// the connection is of no more use.
    pub(super) async fn renew(
        &mut self,
        meetings: &mut Meetings<'_>,
        ends: &mut impl Ends,
    ) -> Result<Result<ListId, Fault>, Fault> {
        let (quorum, index) = (meetings.quorum, meetings.index);
        let (host, mut tidies) = (&*quorum.host, true);
        lock(&quorum.trust).note_listing(index, None);
        for _ in 0..MOST_TRIES {
            let Some(greeting) = meetings.greeting.clone() else { break };
            if let Some(refusal) = greeting.papers.refusal {
                return Ok(Err(refusal));
            }
            let wall = meetings.wall_at(greeting.heard);
            let age = |list: &List| age(list, &greeting, wall);
            let ours = our_list(quorum, &greeting, wall);
            let (mut rivals, mut kept) = (Vec::new(), Vec::new());
            for list in greeting.papers.lists() {
                let as_of = greeting.heard - age(&list).1;
                match is_rival(quorum, index, &ours, &list, (as_of, greeting.heard)).await {
                    true => rivals.push(list),
                    false => kept.push(list),
                }
            }

            let listed = kept.iter().find(|list| list.id == ours.id).map(|list| age(list).0);
            if let Some(age) = listed.filter(|age| rivals.is_empty() && *age < RENEWED_AFTER) {
                self.due = greeting.heard + (RENEWED_AFTER - age).max(RENEWED_AFTER / 10);
                lock(&quorum.trust).note_listing(index, Some(ours.id));
                return Ok(Ok(ours.id));
            }
            kept.retain(|list| list.id != ours.id);
            let is_forgotten = |list: &List| age(list).0 > 2 * RENEWED_AFTER;
            let is_crowded = tidies && kept.len() >= FEW_LISTS;
            let mut dropped: Vec<_> =
                kept.extract_if(.., |list| is_crowded && is_forgotten(list)).collect();
            dropped.extend(rivals.iter().cloned());
            kept.push(ours.clone());
            let is_relied_on = !rivals.iter().all(is_forgotten);
            let amendment = greeting.papers.amend().lists(&kept, &dropped);
            let amendment = if is_relied_on { amendment.alert(host.new_id()) } else { amendment };

            let after = meetings.ask(ends, &greeting, &meetings.packed(&amendment)).await?;
            let (in_use, is_written) = (after.papers.in_use, after.papers.has_lists(&kept));
            meetings.take_in(after, ends).await?;
            if let Some(theirs) = rivals.iter().find(|list| Some(list.id) == in_use) {
                let message = format!(
                    "it has live locks of clients that list the nodes {theirs}, and this client lists \
                     {ours}. A majority of one list need not share a node with a majority of the other, so \
                     both could hold the same lock. Give all clients one list, and change it one node at a time"
                );
                return Ok(Err(Fault::new(NodeErrorKind::OtherList, message)));
            } else if is_written {
                pause(host, if is_relied_on { RELIED_ON } else { Duration::ZERO }, || false).await;
                self.due = host.now() + RENEWED_AFTER;
                lock(&quorum.trust).note_listing(index, Some(ours.id));
                return Ok(Ok(ours.id));
            }
            tidies &= in_use.is_none();
        }
        Ok(Err(Fault::new(NodeErrorKind::Server, "other clients kept changing its lists of nodes")))
    }
}

/// Why a grant does not count, on a node where another client has put a list out.
pub(super) fn unlisted() -> Fault {
    let message = "a client with another list of nodes has begun to use it";
    Fault::new(NodeErrorKind::OtherList, message).passing()
}

/// The least and the most that a list's age can be, by the node's clock and by ours.
fn age(list: &List, greeting: &Greeting, wall: Duration) -> (Duration, Duration) {
    let (by_node, by_wall) =
        (greeting.papers.time.saturating_sub(list.as_of.0), wall.saturating_sub(list.as_of.1));
    (by_node.min(by_wall), by_node.max(by_wall))
}

fn our_list(quorum: &Quorum, greeting: &Greeting, wall: Duration) -> List {
    let trust = lock(&quorum.trust);
    let nodes = quorum.nodes.iter().enumerate();
    let confirmed = nodes.clone().filter_map(|(node, _)| Some(trust.entry(node)?.confirmed)).min();
    let age = greeting.heard.since(confirmed.unwrap_or(greeting.heard));
    List {
        id: trust.list(),
        as_of: (greeting.papers.time.saturating_sub(age), wall.saturating_sub(age)),
        members: nodes
            .map(|(index, node)| Member::new(trust.stamp_id(index), &node.name))
            .collect(),
    }
}

/// Whether it is proven that a majority of `ours` and one of `theirs` can be apart. That list was true
/// at `as_of`, and was read from the node `own` at `read`.
async fn is_rival(
    quorum: &Quorum,
    own: usize,
    ours: &List,
    theirs: &List,
    (as_of, read): (Moment, Moment),
) -> bool {
    let unknown = theirs.members.iter().filter(|member| member.stamp_id.is_none()).count();
    let are_apart = |foreign: NodeSet| {
        let shared = ours.members.len() - foreign.len() + unknown;
        majorities_can_be_apart(ours.members.len(), theirs.members.len(), shared)
    };
    // A member that was not reached, or that has lost its data since, may be any of theirs.
    let foreign_if = |is_current: &dyn Fn(usize, &Entry) -> bool| -> NodeSet {
        let trust = lock(&quorum.trust);
        let is_foreign = |(node, member): &(usize, &Member)| {
            let Some(entry) = trust.entry(*node).filter(|entry| is_current(*node, entry)) else {
                return false;
            };
            let has_namesake = theirs.members.iter().any(|other| other.name == member.name);
            member.stamp_id.is_some()
                && member.stamp_id.as_deref() == trust.stamp_id(*node)
                && theirs.members.iter().all(|other| other.stamp_id != member.stamp_id)
                && entry.forgot.is_none_or(|(at, _)| at <= as_of)
                && (entry.met <= as_of || !has_namesake)
        };
        ours.members.iter().enumerate().filter(is_foreign).map(|(node, _)| node).collect()
    };
    let doubtful = foreign_if(&|_, _| true);
    if are_apart(NodeSet::default()) || !are_apart(doubtful) {
        return are_apart(doubtful);
    }
    // What we know of those members may be older than what the other client knew, so they are asked again.
    let probe = quorum.probe_of((doubtful & quorum.up()) - NodeSet::only(own));
    probe
        .wait(&*quorum.host, Tally::is_complete, quorum.host.now() + quorum.settings.node_timeout)
        .await;
    are_apart(foreign_if(&|node, entry| node == own || entry.confirmed >= read))
}

/// Each majority takes all the nodes that only its list has, and the rest from the shared ones.
fn majorities_can_be_apart(one: usize, other: usize, shared: usize) -> bool {
    let shared = shared.min(one).min(other);
    let needs = |size: usize| (size / 2 + 1).saturating_sub(size - shared);
    needs(one) + needs(other) <= shared
}

/// Whether a node already knows a list that looks like ours, so that this is not its first use.
pub(crate) fn is_known(trust: &Trust, size: usize) -> bool {
    let is_ours = |list: &List| {
        let has = |id| list.members.iter().any(|member| member.stamp_id.as_deref() == Some(id));
        list.members.len() == size && (0..size).filter_map(|node| trust.stamp_id(node)).all(has)
    };
    let mut entries = (0..size).filter_map(|node| trust.entry(node));
    entries.any(|entry| entry.greeting.papers.lists().iter().any(is_ours))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn majorities_can_be_apart_exactly_when_some_two_are() {
        let majorities = |nodes: u32| {
            (0..=nodes)
                .filter(move |set| set & !nodes == 0 && set.count_ones() > nodes.count_ones() / 2)
        };
        for (one, other) in (1..=5).flat_map(|one| (1..=5).map(move |other| (one, other))) {
            for shared in 1..=one.min(other) {
                let (first, second) = ((1 << one) - 1, ((1 << other) - 1) << (one - shared));
                let are_apart =
                    majorities(first).any(|set| majorities(second).any(|rival| set & rival == 0));
                assert_eq!(
                    majorities_can_be_apart(one, other, shared),
                    are_apart,
                    "{one} {other} {shared}"
                );
            }
        }
    }
}
