//! Telling a node which list of nodes we use, and noticing lists that conflict with it.
//!
//! Say one host lists the servers (a), and another (a, b, c). The first holds a lock on a, and the
//! second could win it on b and c. So a keeps the list (a), and the second host is refused when it
//! tells a its own. If (a) has no live lock, the second host *replaces* that list with its own
//! instead. It says so in a's stamp, so that the first host finds out with its next vote.
//!
//! A *rival* is a list that is proven to conflict with ours. The proof comes from *strangers*,
//! which are members of our list that are certainly not in the other.

use std::time::Duration;

use super::age::CLOCK_ERROR;
use super::known::Trust;
use super::meeting::{MOST_TRIES, Meeting};
use crate::format::fault::{Fault, NodeErrorKind};
use crate::format::greeting::Greeting;
use crate::format::lists::{List, ListId, Member};
use crate::format::papers::{Amendment, Origin, Papers};
use crate::format::stamp;
use crate::moment::Moment;
use crate::protocol::node::io::LaneIo;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::until;
use crate::protocol::vote::set::NodeSet;
use crate::sync::lock;

/// For this long after a node's reply, a client trusts that its list is still there. After that it
/// gives the node a moment to answer before it takes a lock without it. So after a list is replaced,
/// nobody takes a lock for this long.
pub(crate) const RELIED_ON: Duration = Duration::from_secs(1);
/// A client tells a node its list again after this long, so a list that is much older is in
/// nobody's use.
const RENEWED_AFTER: Duration = Duration::from_secs(600);
/// Once a node has this many lists besides ours, we drop those that nobody relies on.
const FEW_LISTS: usize = 8;

/// What one lane has told its node about our list of nodes.
pub(crate) struct Registration {
    /// The list that the node was last told, under which it files our locks.
    pub(crate) id: ListId,
    /// When the node must be told again.
    due: Moment,
    /// When a list was last replaced, on the node's clock, and when the pause after that ends, on
    /// ours.
    pause: Option<(Duration, Moment)>,
}

impl Registration {
    pub(crate) fn new() -> Registration {
        Registration { id: ListId::default(), due: Moment::NEVER, pause: None }
    }

    pub(crate) fn is_due(&self, quorum: &Quorum, node: usize, now: Moment) -> bool {
        let trust = lock(&quorum.trust);
        now >= self.due
            || trust.entry(node).is_none_or(|entry| entry.listed_as != Some(trust.list()))
    }

    /// Tells the node our list. The inner error says why the node must grant us nothing. The outer
    /// error means that the connection is of no more use.
    pub(crate) async fn renew(
        &mut self,
        meeting: &mut Meeting<'_>,
        io: &mut impl LaneIo,
    ) -> Result<Result<(), Fault>, Fault> {
        let (quorum, index) = (meeting.quorum, meeting.index);
        let (host, mut tidies) = (&*quorum.host, true);
        lock(&quorum.trust).note_listing(index, None);
        for _ in 0..MOST_TRIES {
            let Some(greeting) = meeting.greeting.clone() else { break };
            if let Some(refusal) = greeting.papers.refusal {
                return Ok(Err(refusal));
            }
            let wall = meeting.wall_at(greeting.heard);
            let age = |list: &List| least_age(list, &greeting, wall);
            let ours = our_list(quorum, &greeting, wall);
            let lists = greeting.papers.lists();
            let strangers = |list: &List, since| {
                strangers(quorum, &ours, list, as_of(quorum, list, &greeting, wall), since)
            };
            // What we know of our members may be older than what another client knew of its own. So
            // if the proof of a conflict rests on some of them, those are asked again.
            let rests_on = |list: &List| {
                let strangers = strangers(list, None);
                let is_needed = are_in_conflict(&ours, list, strangers)
                    && !are_in_conflict(&ours, list, NodeSet::default());
                if is_needed { strangers } else { NodeSet::default() }
            };
            let to_ask_again =
                lists.iter().map(rests_on).fold(NodeSet::default(), |all, more| all | more);
            if !to_ask_again.is_empty() {
                confirm(meeting, io, &greeting, to_ask_again).await?;
                if meeting.papers().is_none_or(|now| now.stamp != greeting.papers.stamp) {
                    continue;
                }
            }
            let is_rival =
                |list: &List| are_in_conflict(&ours, list, strangers(list, Some(greeting.heard)));
            let (rivals, mut kept): (Vec<_>, Vec<_>) = lists.into_iter().partition(is_rival);

            let listed = kept.iter().find(|list| list.id == ours.id).map(age);
            if let Some(age) = listed.filter(|age| rivals.is_empty() && *age < RENEWED_AFTER) {
                let due = greeting.heard + (RENEWED_AFTER - age).max(RENEWED_AFTER / 10);
                return Ok(self.conclude(meeting, ours.id, due));
            }
            // A rival that has only just replaced our list has no locks yet, because its client is
            // pausing. It counts as in use all the same.
            let (stamp, time) =
                (&greeting.papers.stamp, greeting.papers.time + host.now().since(greeting.heard));
            if let Some(theirs) = rivals.iter().find(|list| age(list) < 3 * RELIED_ON)
                && stamp.replaced_lists().contains(&ours.id)
                && stamp.last_replaced().is_some_and(|at| (at..at + RELIED_ON).contains(&time))
            {
                return Ok(Err(objection(&ours, theirs)));
            }
            kept.retain(|list| list.id != ours.id);
            let is_disused = |list: &List| age(list) > 2 * RENEWED_AFTER;
            let is_crowded = tidies && kept.len() >= FEW_LISTS;
            let mut dropped: Vec<_> =
                kept.extract_if(.., |list| is_crowded && is_disused(list)).collect();
            dropped.extend(rivals.iter().cloned());
            kept.push(ours.clone());
            let is_relied_on = !rivals.iter().all(is_disused);
            let amendment = with_head_start(quorum, index, &greeting.papers).lists(&kept, &dropped);
            let amendment = amendment.mark_replaced(&rivals, ours.id, is_relied_on);

            let after = meeting.ask(io, &greeting, &meeting.packed(&amendment)).await?;
            let in_use = after.papers.in_use;
            meeting.take_in(after, io).await?;
            if let Some(theirs) = rivals.iter().find(|list| Some(list.id) == in_use) {
                return Ok(Err(objection(&ours, theirs)));
            } else if meeting.papers().is_some_and(|papers| papers.has_lists(&kept)) {
                return Ok(self.conclude(meeting, ours.id, host.now() + RENEWED_AFTER));
            }
            tidies &= in_use.is_none();
        }
        Ok(Err(Fault::new(NodeErrorKind::Server, "other clients kept changing its lists of nodes")))
    }

    /// Notes that the node has our list. It fails during the pause after a list was replaced, in
    /// which the node must grant us nothing.
    fn conclude(&mut self, meeting: &Meeting<'_>, id: ListId, due: Moment) -> Result<(), Fault> {
        let quorum = meeting.quorum;
        (self.id, self.due) = (id, due);
        if let Some(Greeting { papers, heard, .. }) = &meeting.greeting
            && let Some(at) = papers.stamp.last_replaced()
        {
            let end = *heard + RELIED_ON.saturating_sub(papers.time.saturating_sub(at));
            let end = self.pause.filter(|(known, _)| *known == at).map_or(end, |(_, end)| end);
            self.pause = Some((at, end));
            if quorum.host.now() < end {
                quorum.first_use.hold_off(end);
                return Err(unlisted());
            }
        }
        lock(&quorum.trust).note_listing(meeting.index, Some(id));
        Ok(())
    }
}

/// Begins an amendment that stores the node's head start, if we know of a longer one. Only the first
/// clients ask `INFO` for it, and later ones need it too, to prove that the node is a stranger.
fn with_head_start<'a>(quorum: &Quorum, node: usize, papers: &'a Papers) -> Amendment<'a> {
    let head_start = lock(&quorum.trust).entry(node).map_or(Duration::ZERO, |it| it.head_start);
    match papers.origin().filter(|origin| origin.head_start < head_start) {
        Some(origin) => papers.amend().origin(&Origin { head_start, ..origin }),
        None => papers.amend(),
    }
}

fn objection(ours: &List, theirs: &List) -> Fault {
    let message = format!(
        "it is in use by clients that list the nodes {theirs}, and this client lists {ours}. A majority \
         of one list need not share a node with a majority of the other, so both could hold the same \
         lock. Give all clients one list, and change it one node at a time"
    );
    Fault::new(NodeErrorKind::OtherList, message)
}

/// Returns the fault of a node whose grants do not count, because a list has just been replaced
/// there.
pub(crate) fn unlisted() -> Fault {
    let message = "it is passing from one list of nodes to another";
    Fault::new(NodeErrorKind::OtherList, message).passing()
}

/// Returns a list's age by the node's clock or by ours, whichever makes it younger.
fn least_age(list: &List, greeting: &Greeting, wall: Duration) -> Duration {
    let by_node = greeting.papers.time.saturating_sub(list.as_of.0);
    by_node.min(wall.saturating_sub(list.as_of.1))
}

/// Returns when a list was last known to be true, less a margin for wrong clocks. The first moment
/// ignores our wall clock if that is wildly off, and the second is the earlier by either clock.
fn as_of(quorum: &Quorum, list: &List, greeting: &Greeting, wall: Duration) -> [Moment; 2] {
    let by_node = greeting.papers.time.saturating_sub(list.as_of.0);
    // The node's clock may have been set back, so ours counts if it makes the list older.
    let most = by_node.max(wall.saturating_sub(list.as_of.1));
    let likely = if most < by_node + RENEWED_AFTER { most } else { by_node };
    let error = |age| CLOCK_ERROR + 4 * quorum.settings.drift.over(age);
    // The node may have read its clock as soon as we asked, however late we heard of it.
    [likely, most].map(|age| greeting.asked - age - error(age))
}

/// Returns our list as the node is to store it. It is as old as the reply of the member that we
/// have heard from least lately.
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

/// Returns the members of `ours` that are proven not to be in `theirs`, which was true at `as_of`.
///
/// A member that has lost its data since then has a new stamp, so it may be any of theirs. So may
/// one that has not been heard from since `heard_since`. A member whose address both lists spell
/// alike needs more proof, so both clocks must give it.
fn strangers(
    quorum: &Quorum,
    ours: &List,
    theirs: &List,
    [as_of, at_the_earliest]: [Moment; 2],
    heard_since: Option<Moment>,
) -> NodeSet {
    let trust = lock(&quorum.trust);
    let is_stranger = |(node, member): &(usize, &Member)| {
        let (Some(entry), Some(id)) = (trust.entry(*node), member.stamp_id.as_deref()) else {
            return false;
        };
        let has_namesake = theirs.members.iter().any(|other| other.name == member.name);
        let mut their_ids = theirs.members.iter().filter_map(|other| other.stamp_id.as_deref());
        Some(id) == trust.stamp_id(*node)
            && heard_since.is_none_or(|since| entry.confirmed >= since)
            && !their_ids.any(|other| stamp::are_related(id, other))
            && match has_namesake {
                // Without a `run_id`, old data that was put back looks as if it had always been there.
                true => entry.met <= at_the_earliest && entry.greeting.run_id().is_some(),
                false => entry.forgot.is_none() || entry.met - entry.head_start <= as_of,
            }
    };
    ours.members.iter().enumerate().filter(is_stranger).map(|(node, _)| node).collect()
}

/// Whether a majority of `ours` and one of `theirs` can have no node in common. A member that the
/// other client never reached may be any of ours.
fn are_in_conflict(ours: &List, theirs: &List, strangers: NodeSet) -> bool {
    let unknown = theirs.members.iter().filter(|member| member.stamp_id.is_none()).count();
    let shared = ours.members.len() - strangers.len() + unknown;
    majorities_can_be_apart(ours.members.len(), theirs.members.len(), shared)
}

/// Waits until `nodes` have been heard from after `greeting`, for a node timeout at most. Their lanes
/// may be waiting for this one in the same way, so it hears from its own node first.
async fn confirm(
    meeting: &mut Meeting<'_>,
    io: &mut impl LaneIo,
    greeting: &Greeting,
    nodes: NodeSet,
) -> Result<(), Fault> {
    let (quorum, host) = (meeting.quorum, &*meeting.quorum.host);
    quorum.probe_of(nodes - NodeSet::only(meeting.index));
    let again = meeting.ask(io, greeting, &Papers::ask(meeting.keys())).await?;
    meeting.take_in(again, io).await?;
    until(host, host.now() + quorum.settings.node_timeout, |waker| {
        let (awaited, mut trust) = (nodes & quorum.up(), lock(&quorum.trust));
        trust.watch_confirmations(waker);
        awaited.iter().all(|node| trust.entry(node).is_none_or(|it| it.confirmed >= greeting.heard))
    })
    .await;
    Ok(())
}

/// Whether two lists with `one` and `other` members, of which `shared` are in both, can have
/// majorities with no node in common. Each majority takes all the nodes that only its list has, and
/// the rest from the shared ones.
fn majorities_can_be_apart(one: usize, other: usize, shared: usize) -> bool {
    let shared = shared.min(one).min(other);
    let needs = |size: usize| (size / 2 + 1).saturating_sub(size - shared);
    needs(one) + needs(other) <= shared
}

/// Whether any node already has a list that looks like ours, so that this is not its first use.
pub(crate) fn is_known(trust: &Trust, size: usize) -> bool {
    let mut entries = (0..size).filter_map(|node| trust.entry(node));
    entries
        .any(|it| it.greeting.papers.lists().iter().any(|list| looks_like_ours(trust, list, size)))
}

/// Whether the node has a list like ours and no other, so that it can have no objection.
pub(crate) fn is_unrivalled(trust: &Trust, node: usize, size: usize) -> bool {
    trust.entry(node).is_some_and(|entry| {
        let (papers, lists) = (&entry.greeting.papers, entry.greeting.papers.lists());
        !entry.must_reread
            && papers.stamp.last_replaced().is_none_or(|at| at + RELIED_ON <= papers.time)
            && !lists.is_empty()
            && lists.iter().all(|list| looks_like_ours(trust, list, size))
    })
}

fn looks_like_ours(trust: &Trust, list: &List, size: usize) -> bool {
    let has = |id| list.members.iter().any(|member| member.stamp_id.as_deref() == Some(id));
    let unknown = list.members.iter().filter(|member| member.stamp_id.is_none()).count();
    let others = (0..size).filter_map(|node| trust.stamp_id(node)).filter(|id| !has(*id));
    list.members.len() == size && others.count() <= unknown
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
