//! Filling a node that has lost its data from the other nodes. Whichever client is there does it.
//!
//! Say a lock with a lease of 4 h is on the nodes a and b, and b restarts. When b's quarantine of
//! 30 s is over, b and c would grant that lock again. So no client counts b until b has been given
//! the long locks of every node that answers. The counters and the records come along. b notes how
//! far the copying has come, so clients that live only for a moment finish it between them.

pub(crate) mod asking;
mod copy;
pub(crate) mod tombstones;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use self::asking::{ask, read_page, wait};
use self::copy::CopyError;
use super::node::trust::data::Fill;
use super::quorum::{Quorum, STRAGGLERS};
use super::time::{join, until};
use super::vote::claim::Claim;
use super::vote::request::Op;
use super::vote::set::NodeSet;
use super::vote::tally::Tally;
use crate::format::page::FIRST_PAGE;
use crate::format::papers::FillState;
use crate::moment::Moment;
use crate::sync::lock;

/// The cursor of a node that has been copied whole.
const DONE: &str = "done";
/// Healing pauses for this long before it tries again to fill a node that cannot vote without it.
const AGAIN_IF_LACKING: Duration = Duration::from_millis(100);
/// The pause is longer if the node lacks only the copies from nodes that did not answer.
const AGAIN_IF_PARTIAL: Duration = Duration::from_secs(2);

/// Fills the nodes that need it, until the client closes.
pub(crate) async fn serve(quorum: &Quorum) {
    let (host, size) = (&*quorum.host, quorum.nodes.len());
    let mut ended = vec![None; size];
    while !quorum.is_closed() {
        let due = |node: usize| {
            let (at, fill) = due(quorum, node)?;
            let pause = if fill == Fill::Lacking { AGAIN_IF_LACKING } else { AGAIN_IF_PARTIAL };
            Some(ended[node].map_or(at, |ended: Moment| at.max(ended + pause)))
        };
        let next = || (0..size).filter_map(due).min().unwrap_or(Moment::NEVER);
        let planned = next();
        until(host, planned, |waker| {
            lock(&quorum.trust).watch(waker);
            quorum.is_closed() || next() < planned
        })
        .await;
        let nodes: Vec<_> =
            (0..size).filter(|node| due(*node).is_some_and(|at| at <= host.now())).collect();
        join(nodes.iter().map(|node| fill(quorum, *node))).await;
        for node in nodes {
            ended[node] = Some(host.now());
        }
    }
}

/// Returns when copying to a node may begin, and how far it has come. It returns `None` if the node
/// needs no copies, or cannot take any now.
fn due(quorum: &Quorum, node: usize) -> Option<(Moment, Fill)> {
    let trust = lock(&quorum.trust);
    let (data, settings) = (trust.data(node)?, &quorum.settings);
    let may_write = trust.entry(node)?.greeting.papers.refusal.is_none();
    // An acquire that this node granted before it forgot may still be on its way to the others. The
    // copying waits for it, or would miss that lock.
    let begins = data.forgot?.0 + settings.longest_answer().min(settings.quarantine / 2);
    (data.fill != Fill::Filled && may_write && quorum.nodes[node].health.is_up())
        .then_some((begins, data.fill))
}

/// Whether a node is being given its first copies, and counts for no lock until it has them.
pub(crate) fn is_holding_up(quorum: &Quorum) -> bool {
    let now = quorum.host.now();
    let mut nodes = quorum.everyone().iter().filter_map(|node| due(quorum, node));
    nodes.any(|(at, fill)| at <= now && fill == Fill::Lacking)
}

/// Waits before the client closes, for about a node timeout at most. That lets copying that is
/// under way finish, and shows whether a node misses a long lock's release, which then needs a
/// tombstone.
pub(crate) async fn linger(quorum: &Quorum) {
    let deadline = quorum.host.now() + quorum.settings.node_timeout;
    until(&*quorum.host, deadline, |waker| {
        lock(&quorum.trust).watch(waker);
        !is_holding_up(quorum)
    })
    .await;
    let release = lock(&quorum.last_long_release).take();
    if let Some(round) = release {
        round.wait(&*quorum.host, Tally::is_complete, deadline + STRAGGLERS).await;
    }
}

/// One node that is being filled.
struct Healing<'a> {
    quorum: &'a Quorum,
    node: usize,
    stamp_id: String,
    /// How far each source's hash has been copied, as the node's papers keep it.
    cursors: RefCell<BTreeMap<String, String>>,
    /// The sources that have been copied whole.
    copied: Cell<NodeSet>,
    /// Those of them that were filled themselves.
    copied_filled: Cell<NodeSet>,
}

/// Copies to `node` from all the other nodes at once.
async fn fill(quorum: &Quorum, node: usize) {
    let papers = lock(&quorum.trust).entry(node).map(|entry| entry.greeting.papers.clone());
    let Some((FillState::Filling(cursors), Some(id))) =
        papers.as_ref().map(|it| (it.state(), it.stamp.id()))
    else {
        return;
    };
    let (stamp_id, cursors) = (id.to_owned(), RefCell::new(cursors));
    let (copied, copied_filled) = Default::default();
    let healing = Healing { quorum, node, stamp_id, cursors, copied, copied_filled };
    let sources = quorum.everyone() - NodeSet::only(node);
    let connections = || sources.iter().map(|source| quorum.nodes[source].health.connections());
    let before: Vec<_> = connections().collect();
    let outcomes = join(sources.iter().map(|source| healing.copy_from(source))).await;

    let missed = sources - healing.copied.get();
    // A source that has come back meanwhile answers now, so the node must not count before it has
    // that source's copies too.
    let mut sources = sources.iter().zip(connections().zip(before));
    let has_returned = sources.any(|(source, (now, then))| {
        missed.contains(source) && now != then && quorum.nodes[source].health.is_up()
    });
    if !outcomes.contains(&Err(CopyError::Destination)) && !has_returned {
        lock(&quorum.trust).note_copies(node, id, missed, false);
    }
}

impl Healing<'_> {
    async fn copy_from(&self, source: usize) -> Result<(), CopyError> {
        let quorum = self.quorum;
        if quorum.nodes[source].health.fault().is_none() && !quorum.nodes[source].health.is_up() {
            wait(quorum, &quorum.probe_of(NodeSet::only(source))).await;
        }
        let (id, is_filled) = {
            let trust = lock(&quorum.trust);
            let fill = trust.data(source).map(|data| data.fill);
            (
                trust.stamp_id(source).ok_or(CopyError::Source)?.to_owned(),
                fill == Some(Fill::Filled),
            )
        };
        // A source gains data when it is filled itself, so a cursor from before that does not
        // count.
        let name = if is_filled { format!("{id}+") } else { id.clone() };
        let mut cursor = self.cursors.borrow().get(&name).cloned().unwrap_or(FIRST_PAGE.into());
        while cursor != DONE {
            let page = read_page(quorum, source, &cursor, quorum.settings.quarantine).await;
            let page = page.filter(|page| page.stamp_id == id).ok_or(CopyError::Source)?;
            copy::page(quorum, source, self.node, &page).await?;
            // If the source has lost its data meanwhile, we may have taken a lock that it forgot
            // for one that was released, and skipped it.
            if lock(&quorum.trust).entry(source).is_none_or(|entry| {
                entry.must_reread || entry.greeting.papers.stamp.id() != Some(&id)
            }) {
                return Err(CopyError::Source);
            }
            cursor = if page.next == FIRST_PAGE { DONE.into() } else { page.next };
            self.cursors.borrow_mut().insert(name.clone(), cursor.clone());
            let cursors = self.cursors.borrow().clone();
            self.store_progress(FillState::Filling(cursors)).await?;
        }
        if self.count_in(source, is_filled) {
            self.store_progress(FillState::Filled).await?;
            lock(&quorum.trust).note_copies(self.node, &self.stamp_id, NodeSet::default(), true);
        }
        Ok(())
    }

    /// Notes that `source` has been copied whole, and returns whether the node is now filled. It is
    /// once it has the data of all the others, or of so many filled nodes that every majority
    /// includes one.
    fn count_in(&self, source: usize, is_filled: bool) -> bool {
        let (source, all) = (NodeSet::only(source), self.quorum.everyone());
        self.copied.set(self.copied.get() | source);
        if is_filled {
            self.copied_filled.set(self.copied_filled.get() | source);
        }
        self.copied.get().len() + 1 == all.len()
            || !self.quorum.is_majority((all - self.copied_filled.get()).len())
    }

    /// Writes `state` into the node's papers. It fails if the node has lost its data again, and
    /// with it perhaps some of the copies.
    async fn store_progress(&self, state: FillState) -> Result<(), CopyError> {
        let op = Op::NoteProgress { state: state.write(&self.stamp_id).into() };
        let votes = ask(self.quorum, self.node, &Claim::about_nothing(), op).await;
        if votes.tally.yes.contains(self.node) { Ok(()) } else { Err(CopyError::Destination) }
    }
}
