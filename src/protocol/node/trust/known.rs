//! What one client knows of all its nodes' data. The lanes write it, and callers ask it whose vote
//! counts.

use std::task::Waker;
use std::time::Duration;

use super::data::{DataLoss, DataState, Fill};
use crate::format::fault::Fault;
use crate::format::greeting::Greeting;
use crate::format::lists::ListId;
use crate::format::papers::FillState;
use crate::moment::Moment;
use crate::protocol::settings::{RestartPolicy, Settings};
use crate::protocol::vote::set::NodeSet;

/// What the client knows of one node.
#[derive(Debug)]
pub(crate) struct KnownNode {
    /// What its lane last read.
    pub(crate) greeting: Greeting,
    /// When a client first met this data.
    pub(crate) met: Moment,
    /// When and how the node may have lost the data that it had before, unless it was declared new.
    pub(crate) forgot: Option<(Moment, DataLoss)>,
    /// For how long it had certainly forgotten nothing when it was first met.
    pub(crate) head_start: Duration,
    /// When the latest request was sent whose reply showed the same stamp.
    pub(crate) confirmed: Moment,
    /// How long that reply took.
    pub(crate) round_trip: Duration,
    /// Until when rounds wait for the node, if it has been quiet. See `await_quiet`.
    awaited_until: Option<Moment>,
    /// The list of nodes that the lane has told the node we use.
    pub(crate) listed_as: Option<ListId>,
    /// The nodes that did not answer when this client copied to it what the others have.
    pub(crate) missed: Option<NodeSet>,
    /// When this client saw another server, or other data, take the place of the earlier.
    replaced: Option<Moment>,
    /// Whether a vote has carried another stamp, and the lane is yet to read the papers again.
    pub(crate) must_reread: bool,
    is_filled: bool,
    /// Whether another of our nodes is the same server, and votes in its stead.
    is_duplicate: bool,
    /// What its votes say of its data. `Trust::change` works it out from the other fields.
    data: DataState,
}

/// What the client knows of all its nodes, and who waits for that to change.
#[derive(Debug)]
pub(crate) struct Trust {
    policy: RestartPolicy,
    /// The votes of a cluster have keys of their own, so two on one server are still two copies.
    may_share_servers: bool,
    entries: Vec<Option<KnownNode>>,
    list: ListId,
    /// When this client last found that a node had lost its data.
    last_loss: Option<Moment>,
    wakers: Vec<Waker>,
    is_confirmation_awaited: bool,
}

/// How old a node's data is, as its papers show. The fields mean the same as in [`KnownNode`].
pub(crate) struct DataAge {
    pub(crate) met: Moment,
    pub(crate) forgot: Option<(Moment, DataLoss)>,
    pub(crate) head_start: Duration,
}

impl Trust {
    pub(crate) fn new(settings: &Settings, size: usize) -> Trust {
        let entries = (0..size).map(|_| None).collect();
        Trust {
            policy: settings.restart_policy,
            may_share_servers: settings.keys.votes().is_some(),
            entries,
            list: ListId::default(),
            last_loss: None,
            wakers: Vec::new(),
            is_confirmation_awaited: false,
        }
    }

    pub(crate) fn entry(&self, node: usize) -> Option<&KnownNode> {
        self.entries[node].as_ref()
    }

    pub(crate) fn stamp_id(&self, node: usize) -> Option<&str> {
        self.entry(node)?.greeting.papers.stamp.id()
    }

    /// Returns the id of our list of nodes, as far as we know its members.
    pub(crate) fn list(&self) -> ListId {
        self.list
    }

    pub(crate) fn last_loss(&self) -> Option<Moment> {
        self.last_loss
    }

    /// Returns why the node does not let this client write its papers, if it does not.
    pub(crate) fn write_error(&self, node: usize) -> Option<Fault> {
        self.entry(node)?.greeting.papers.refusal.clone()
    }

    /// Returns what is known of the node's data, or `None` if it has never answered.
    pub(crate) fn data(&self, node: usize) -> Option<&DataState> {
        Some(&self.entry(node)?.data)
    }

    /// Wakes `waker` at the next change of any node's data.
    pub(crate) fn watch(&mut self, waker: &Waker) {
        if !self.wakers.iter().any(|other| other.will_wake(waker)) {
            self.wakers.push(waker.clone());
        }
    }

    /// This is like `watch`, but the next reply that confirms a stamp wakes `waker` too.
    pub(crate) fn watch_confirmations(&mut self, waker: &Waker) {
        self.is_confirmation_awaited = true;
        self.watch(waker);
    }

    pub(crate) fn wake_all(&mut self) {
        self.is_confirmation_awaited = false;
        self.wakers.drain(..).for_each(Waker::wake);
    }

    /// Records what a lane has found out, and returns whether the node's server or data has been
    /// replaced. If the same server already votes as another node, the error is that node's index.
    pub(crate) fn admit(
        &mut self,
        node: usize,
        greeting: Greeting,
        age: DataAge,
    ) -> Result<bool, usize> {
        let DataAge { mut met, mut forgot, mut head_start } = age;
        let earlier = self.entries[node].take();
        let twin = self.entries.iter().position(|entry| {
            entry.as_ref().is_some_and(|entry| {
                !entry.is_duplicate && entry.greeting.is_same_server_as(&greeting)
            })
        });
        let twin = twin.filter(|_| !self.may_share_servers);
        let (now, id) = (greeting.heard, greeting.papers.stamp.id());
        let is_same = |old: &&KnownNode| {
            old.greeting.run_id() == greeting.run_id() && old.greeting.papers.stamp.id() == id
        };
        let same = earlier.as_ref().filter(is_same);
        let replaced = earlier.as_ref().filter(|_| same.is_none());
        if let Some(old) = same.filter(|_| id.is_some()) {
            // The data is the same. We keep our earlier dates for it, because they are on our
            // monotonic clock, which nobody steps.
            (met, head_start) = (old.met, old.head_start);
            forgot = forgot.and(old.forgot);
        } else if let Some(old) = replaced {
            // The papers may date the loss before we last saw the old data. Then older data was put
            // back, or the server does not show what happened, so the loss is dated now.
            if forgot.is_some_and(|(at, _)| at < old.confirmed) {
                (forgot, met, head_start) = (Some((now, DataLoss::Emptied)), now, Duration::ZERO);
            }
            self.last_loss = Some(now);
        }
        // A client that replaces a list alters the stamp's text, so our list is known to be there
        // only while that text is the same.
        let is_unaltered = |old: &&KnownNode| old.greeting.papers.stamp == greeting.papers.stamp;
        let is_filled = !matches!(greeting.papers.state(), FillState::Filling(_))
            || same.is_some_and(|old| old.is_filled);
        self.entries[node] = Some(KnownNode {
            met,
            forgot,
            head_start,
            confirmed: greeting.asked,
            round_trip: greeting.heard.since(greeting.asked),
            awaited_until: None,
            listed_as: same.filter(is_unaltered).and_then(|old| old.listed_as),
            missed: same.and_then(|old| old.missed),
            replaced: if replaced.is_some() {
                Some(now)
            } else {
                same.and_then(|old| old.replaced)
            },
            must_reread: false,
            is_filled,
            is_duplicate: twin.is_some(),
            data: DataState::INTACT,
            greeting,
        });
        self.list = ListId::of((0..self.entries.len()).map(|node| self.stamp_id(node)));
        self.change(node, |_| {});
        twin.map_or(Ok(replaced.is_some()), Err)
    }

    /// Changes a node's entry, and with it what its votes say of its data.
    fn change(&mut self, node: usize, change: impl FnOnce(&mut KnownNode)) {
        let (policy, is_alone) = (self.policy, self.entries.len() == 1);
        let Some(entry) = &mut self.entries[node] else { return };
        change(entry);
        let evicts =
            entry.greeting.info.as_ref().and_then(|info| info.evicts_anything_by.as_deref());
        entry.data = DataState {
            forgot: entry.forgot.filter(|_| policy != RestartPolicy::Off),
            fill: match entry.missed {
                _ if entry.is_filled || is_alone || policy == RestartPolicy::Off => Fill::Filled,
                Some(_) => Fill::Partial,
                None => Fill::Lacking,
            },
            evicts_anything_by: evicts.map(Into::into),
        };
        self.wake_all();
    }

    /// Notes a reply that carried the stamp which we know, to a request that was sent at `asked`.
    pub(crate) fn confirm(&mut self, node: usize, asked: Moment, heard: Moment) {
        if let Some(entry) = &mut self.entries[node] {
            (entry.confirmed, entry.round_trip, entry.awaited_until) =
                (asked, heard.since(asked), None);
        }
        if self.is_confirmation_awaited {
            self.wake_all();
        }
    }

    /// Notes a reply that carried another stamp than the one we know. The node `has_lost_data` if
    /// even the id in it is another.
    pub(crate) fn note_other_stamp(&mut self, node: usize, has_lost_data: bool, now: Moment) {
        self.change(node, |entry| {
            (entry.must_reread, entry.listed_as) = (true, None);
            if has_lost_data {
                (entry.forgot, entry.replaced) = (Some((now, DataLoss::Emptied)), Some(now));
                (entry.is_filled, entry.missed) = (false, None);
            }
        });
    }

    /// Returns until when rounds wait for a node that has been quiet. The first round to ask sets
    /// that to `end`. It stands until the node is heard from, so a frozen node delays locks only
    /// once.
    pub(crate) fn await_quiet(&mut self, node: usize, end: Moment) -> Moment {
        self.entries[node].as_mut().map_or(end, |entry| *entry.awaited_until.get_or_insert(end))
    }

    pub(crate) fn note_listing(&mut self, node: usize, list: Option<ListId>) {
        if let Some(entry) = &mut self.entries[node] {
            entry.listed_as = list;
        }
    }

    /// Notes that healing has copied to `node` from all nodes but `missed`, and whether that
    /// `is_enough` to fill it. It does nothing if the node's stamp no longer has `id`, because the
    /// copies may then be lost.
    pub(crate) fn note_copies(&mut self, node: usize, id: &str, missed: NodeSet, is_enough: bool) {
        if self.stamp_id(node) == Some(id) {
            self.change(node, |entry| {
                if !entry.must_reread {
                    entry.missed = Some(missed);
                    entry.is_filled |= is_enough;
                }
            });
        }
    }

    /// Notes that `source` answers again. Any node that still lacks its copies must now be given
    /// them before its vote counts.
    pub(crate) fn note_return(&mut self, source: usize) {
        for node in 0..self.entries.len() {
            self.change(node, |entry| {
                entry.missed = entry.missed.filter(|missed| !missed.contains(source))
            });
        }
    }

    /// Returns a value that changes whenever the node's server or data is replaced, or `None` if
    /// `run_id` is not that of the node's present server.
    pub(crate) fn era_of(&self, node: usize, run_id: Option<&str>) -> Option<Moment> {
        let entry = self.entry(node).filter(|entry| entry.greeting.run_id() == run_id)?;
        Some(entry.replaced.unwrap_or(Moment::ORIGIN))
    }
}
