//! The operations that the batch script can run, and how `lua/operations.lua` expects each of them.

use uuid::Uuid;

use super::keys::{COUNTERS, Keys};
use super::reply::Expected;
use super::target::{Mode, Target};
use super::words::Words;

/// One thing that the script is to do. Durations are in ms, and a deadline is in ms on the node's
/// clock. Zero means none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation<'a> {
    /// Takes the lock, and proposes a fencing token. With `sums_shares`, a semaphore's refusal also
    /// has a checksum of its holders, which shows the client whether they have changed.
    Acquire { lease: u64, proposal: u64, sums_shares: bool, park: Option<Park> },
    /// Stores the fencing token that the client has settled on.
    StoreToken { token: u64 },
    /// Renews the lease. Until `deadline` it also takes a missing key again.
    Extend { lease: u64, deadline: u64 },
    /// Gives the lock up after `keep`, which is what is left of its `min_hold`, and leaves a
    /// tombstone that lasts for `tombstone`. Until `deadline`, a node that lacks the key takes it
    /// for `keep` too. With `is_everywhere` the holder is releasing on all nodes, and not undoing
    /// an acquire on this one, so the tombstone may be copied to other nodes.
    Release { keep: u64, tombstone: u64, deadline: u64, is_everywhere: bool },
    /// Gives back a grant that made no majority, and restores the waiter's place in the queue.
    Undo,
    /// Forces a release by leaving a tombstone. With `frees` it also deletes the key.
    Revoke { tombstone: u64, frees: bool, reason: &'a str },
    /// Reads a lock's holders and waiters.
    Inspect,
    /// Reads a job's record. `is_bounded` is true if the caller has set `keep`, which limits how
    /// long the record lasts.
    ReadRuns { is_bounded: bool },
    /// Merges lines into a job's record, which then lasts for `life`.
    WriteRuns { lines: &'a str, life: u64 },
    /// Raises fencing counters, and with `reads` returns them all.
    Counters { raised: &'a str, reads: bool },
    /// Reads a page of the hash, without the locks whose lease is `longest_left_out` or shorter.
    Scan { cursor: &'a str, longest_left_out: u64 },
    /// Stores a copy of a lock that another node has.
    CopyLock { left: u64 },
    /// Stores a copy of a tombstone that another node has.
    CopyTombstone { witness: &'a str, left: u64 },
    /// Stores how far the copying to this node has got.
    NoteProgress { state: &'a str },
}

/// A request that the node keep an acquire which it refuses, and run it when the lock is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Park {
    /// The node keeps the acquire for this many ms.
    pub(crate) span: u64,
    /// This is the node's position in the client's list, which it repeats in its wake-up.
    pub(crate) node: usize,
}

/// One operation of a call, with the lock and the holder that it is for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Item<'a> {
    pub(crate) operation: Operation<'a>,
    pub(crate) id: Uuid,
    pub(crate) target: &'a Target,
    /// This is the target's mode, unless the lock has been downgraded.
    pub(crate) mode: Mode,
    pub(crate) value: &'a str,
    /// This is the text of the holder's note, if it keeps one.
    pub(crate) note: Option<&'a str>,
    /// A waiter gives its entry in the queue, its ticket, and whether it is subscribed to wake-ups.
    pub(crate) place: Option<(&'a str, u64, bool)>,
}

impl Operation<'_> {
    /// Returns the letter by which the script knows the operation, and those of its arguments that
    /// are numbers.
    fn letter_and_numbers(self) -> (&'static str, [u64; 3]) {
        match self {
            Operation::Acquire { lease, proposal, sums_shares, .. } => {
                ("a", [lease, proposal, sums_shares.into()])
            }
            Operation::StoreToken { token } => ("t", [token, 0, 0]),
            Operation::Extend { lease, deadline } => ("e", [lease, deadline, 0]),
            Operation::Release { keep, tombstone, deadline, is_everywhere } => {
                (if is_everywhere { "f" } else { "r" }, [keep, tombstone, deadline])
            }
            Operation::Undo => ("b", [0; 3]),
            Operation::Revoke { tombstone, frees, .. } => ("v", [tombstone, frees.into(), 0]),
            Operation::Inspect => ("i", [0; 3]),
            Operation::ReadRuns { is_bounded } => ("R", [is_bounded.into(), 0, 0]),
            Operation::WriteRuns { life, .. } => ("W", [life, 0, 0]),
            Operation::Counters { reads, .. } => {
                ("C", [if reads { COUNTERS.into() } else { 0 }, 0, 0])
            }
            Operation::Scan { longest_left_out, .. } => ("S", [longest_left_out, 0, 0]),
            Operation::CopyLock { left } => ("c", [left, 0, 0]),
            Operation::CopyTombstone { left, .. } => ("T", [left, 0, 0]),
            Operation::NoteProgress { .. } => ("P", [0; 3]),
        }
    }
}

impl Item<'_> {
    /// Returns those of the operation's arguments that are numbers.
    pub(super) fn numbers(&self) -> [u64; 3] {
        self.operation.letter_and_numbers().1
    }

    /// Returns the kind of answer that the operation gets.
    pub(super) fn expected(&self) -> Expected {
        match self.operation {
            Operation::Acquire { .. } => Expected::Grant,
            Operation::Inspect => Expected::Seen,
            Operation::ReadRuns { .. } | Operation::Counters { .. } => Expected::Stored,
            Operation::Scan { .. } => Expected::Page,
            _ => Expected::Ownership,
        }
    }

    /// Returns whether the script's quick paths can serve this item: an exclusive lock on one name,
    /// with no place in the queue and no note.
    fn is_plain(&self) -> bool {
        self.mode == Mode::Exclusive
            && self.target.names.len() == 1
            && self.place.is_none()
            && self.note.is_none()
    }

    pub(super) fn is_plain_acquire(&self) -> bool {
        matches!(self.operation, Operation::Acquire { .. }) && self.is_plain()
    }

    pub(super) fn is_plain_release(&self) -> bool {
        matches!(self.operation, Operation::Release { keep: 0, tombstone: 0, .. })
            && self.is_plain()
    }

    pub(super) fn lease_of_plain_extend(&self) -> Option<u64> {
        match self.operation {
            Operation::Extend { lease, .. } if self.is_plain() => Some(lease),
            _ => None,
        }
    }

    /// Adds the item to the call, in the form that `lua/operations.lua` reads.
    pub(super) fn write(&self, keys: &Keys, key_words: &mut Words, arguments: &mut Words) {
        let (target, (letter, [first, second, third])) =
            (self.target, self.operation.letter_and_numbers());
        let stored = match self.operation {
            Operation::ReadRuns { .. } => Some((keys.runs(target.names[0].name()), "")),
            Operation::WriteRuns { lines, .. } => Some((keys.runs(target.names[0].name()), lines)),
            Operation::Counters { raised: text, .. }
            | Operation::Scan { cursor: text, .. }
            | Operation::NoteProgress { state: text } => Some((keys.hash().to_vec(), text)),
            Operation::CopyTombstone { witness, .. } => Some((keys.tombstone(self.id), witness)),
            _ => None,
        };
        if let Some((key, text)) = stored {
            key_words.text(key);
            arguments.text(letter).text(text).number(first);
            return;
        }
        key_words.text(keys.tombstone(self.id));
        if self.note.is_some() {
            key_words.text(keys.note(self.id));
        }
        arguments.text(letter).number(first).number(second);
        match self.operation {
            Operation::Revoke { reason, .. } => arguments.text(reason),
            Operation::Acquire { park: Some(Park { span, node }), .. } => {
                arguments.text(format!("{span} {node}"))
            }
            _ => arguments.number(third),
        };
        let (waiter, ticket, is_subscribed) = self.place.unwrap_or_default();
        arguments.text(&*self.mode.word()).text(self.value);
        arguments.text(waiter).number(ticket).number(u8::from(is_subscribed));
        arguments.text(self.note.unwrap_or_default()).number(target.names.len());
        for name in &target.names {
            key_words.joined(keys.tagged(&name.bytes)).joined(keys.tagged(&name.queue));
            if self.mode != Mode::Exclusive {
                key_words.text(keys.shares(name));
            }
            arguments.number(name.counter);
        }
    }
}
