//! One claim on a lock, from its acquire to its release, and what each node may have of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use uuid::Uuid;

use super::set::{NodeSet, SharedSet};
use super::written::Written;
use crate::format::invalid::MOST_NODES;
use crate::format::target::{Mode, Target};
use crate::moment::millis;

/// The bit of `Claim::reached` which says that the claim has ended.
const ENDED: u16 = 1 << MOST_NODES;

/// An id under which a lock is asked for, held and released. Each round of a call makes a new one,
/// and its lanes note here what they have sent.
#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) id: Uuid,
    pub(crate) target: Arc<Target>,
    /// What the nodes store in the key: the id, and who the holder is.
    pub(crate) value: String,
    pub(crate) place: Option<Arc<Place>>,
    /// The nodes that were sent something that can create the key, and [`ENDED`]. They share one
    /// word, so that no lane can add its node unseen while the claim ends.
    reached: AtomicU16,
    /// The nodes that were sent the acquire and have not answered it, and so may yet be sent an undo.
    pub(crate) unanswered: SharedSet,
    /// The nodes that refused the acquire, and so need no undo.
    pub(crate) refused: SharedSet,
    /// The nodes that were sent an undo. It may run at any later time, so they never vote again.
    pub(crate) undone: SharedSet,
    /// The nodes on which an extend may still run at any later time. It could take the key again
    /// after the release, so the release leaves a tombstone there.
    pub(crate) needs_tombstone: SharedSet,
    /// The nodes whose lanes have written the release, or never will.
    pub(crate) release_written: Written,
    /// Whether it is a long lock, whose release must leave a tombstone if any node misses it.
    pub(crate) tombstone_if_missed: AtomicBool,
    /// Whether a node has objected to our list of nodes. That can happen after the win, and the
    /// lock is then lost.
    pub(crate) has_objection: AtomicBool,
    longest_lease_ms: AtomicU64,
    has_note: AtomicBool,
    is_downgraded: AtomicBool,
}

/// A waiter's place in the queue. The claims of all its rounds share it.
#[derive(Debug)]
pub(crate) struct Place {
    /// The text under which the nodes keep the place.
    pub(crate) waiter: String,
    pub(crate) ticket: u64,
    is_over: AtomicBool,
}

impl Place {
    pub(crate) fn new(waiter: String, ticket: u64) -> Place {
        Place { waiter, ticket, is_over: AtomicBool::new(false) }
    }

    /// Ends the place, so that an undo that is still on its way does not restore it.
    pub(crate) fn end(&self) {
        self.is_over.store(true, SeqCst);
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }
}

impl Claim {
    pub(crate) fn new(
        id: Uuid,
        target: Arc<Target>,
        value: String,
        place: Option<Arc<Place>>,
    ) -> Claim {
        Claim {
            id,
            target,
            value,
            place,
            reached: AtomicU16::new(0),
            unanswered: SharedSet::default(),
            refused: SharedSet::default(),
            undone: SharedSet::default(),
            needs_tombstone: SharedSet::default(),
            release_written: Written::default(),
            tombstone_if_missed: AtomicBool::new(false),
            has_objection: AtomicBool::new(false),
            longest_lease_ms: AtomicU64::new(0),
            has_note: AtomicBool::new(false),
            is_downgraded: AtomicBool::new(false),
        }
    }

    /// Makes a claim that only names what a request is about, and never holds it.
    pub(crate) fn about(target: Arc<Target>) -> Arc<Claim> {
        Arc::new(Claim::new(Uuid::nil(), target, String::new(), None))
    }

    /// Makes a claim for a request that is about no name.
    pub(crate) fn about_nothing() -> Arc<Claim> {
        Claim::about(Arc::new(Target { names: [].into(), mode: Mode::Exclusive }))
    }

    /// Makes the claim's requests from now on keep or delete its note along with its key.
    pub(crate) fn add_note(&self) {
        self.has_note.store(true, SeqCst);
    }

    pub(crate) fn has_note(&self) -> bool {
        self.has_note.load(SeqCst)
    }

    /// Makes the claim's requests from now on those of a reader.
    pub(crate) fn downgrade(&self) {
        self.is_downgraded.store(true, SeqCst);
    }

    /// Says which of a semaphore's slots it is for.
    pub(crate) fn slot(&self) -> Option<u16> {
        self.value.split(' ').next()?.parse().ok()
    }

    pub(crate) fn mode(&self) -> Mode {
        if self.is_downgraded.load(SeqCst) { Mode::Read } else { self.target.mode }
    }

    /// Notes that `node` is about to be asked for a key with this lease. It returns false if the
    /// claim has ended. Nothing may be sent then, because no release would follow.
    pub(crate) fn reach(&self, node: usize, lease: Duration) -> bool {
        debug_assert!(node < MOST_NODES, "a node's bit is not the one that ends the claim");
        self.longest_lease_ms.fetch_max(millis(lease), SeqCst);
        let add = |bits| (bits & ENDED == 0).then_some(bits | NodeSet::only(node).0);
        self.reached.fetch_update(SeqCst, SeqCst, add).is_ok()
    }

    /// Returns the nodes that may have its key.
    pub(crate) fn reached(&self) -> NodeSet {
        NodeSet(self.reached.load(SeqCst) & !ENDED)
    }

    /// Stops the claim from spreading, and returns the nodes that may have its key.
    pub(crate) fn end(&self) -> NodeSet {
        NodeSet(self.reached.fetch_or(ENDED, SeqCst) & !ENDED)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.reached.load(SeqCst) & ENDED != 0
    }

    /// Returns the longest lease that any node has been asked for under this claim.
    pub(crate) fn longest_lease(&self) -> Duration {
        Duration::from_millis(self.longest_lease_ms.load(SeqCst))
    }
}
