//! Packing operations into one call of the batch script, in the form that `lua/batch.lua` reads.

use std::sync::LazyLock;
use std::time::Duration;

use redis::Value;
use uuid::Uuid;

use super::keys::{COUNTERS, Keys, LockKey};
use super::lists::ListId;
use super::reply::{self, Expected, Rejection, Reply};
use super::target::{Mode, Target};
use crate::moment::millis;

/// The batch script, joined from its files.
///
/// Lua makes a script's functions anew for each call, which costs time. So they are made in three
/// groups, each only when a call needs it. `general()` makes those that plain operations do not
/// need. `rare_operations()` makes those that neither take nor keep a lock. `records()` makes the
/// few that read and write jobs' records, because a list of jobs has many calls that do nothing
/// else.
const SCRIPT: &str = concat!(
    "local made\nlocal function general()\nif made then return made end\n",
    include_str!("lua/common.lua"),
    include_str!("lua/witness.lua"),
    include_str!("lua/tombstone.lua"),
    include_str!("lua/recovery.lua"),
    include_str!("lua/roster.lua"),
    include_str!("lua/holding.lua"),
    include_str!("lua/fencing.lua"),
    include_str!("lua/queue.lua"),
    include_str!("lua/parking.lua"),
    include_str!("lua/waking.lua"),
    include_str!("lua/note.lua"),
    include_str!("lua/downgrade.lua"),
    include_str!("lua/acquire.lua"),
    include_str!("lua/extend.lua"),
    include_str!("lua/release.lua"),
    "local function rare_operations()\n",
    include_str!("lua/inspect.lua"),
    include_str!("lua/counters.lua"),
    include_str!("lua/healing.lua"),
    "return { i = inspect, C = counters,\n",
    "S = scan, c = copy, T = copy_tombstone, P = note_progress }\nend\n",
    include_str!("lua/operations.lua"),
    "made = { run = run, perform = perform, admit = admit, standing_witnesses = standing_witnesses }\nreturn made\nend\n",
    "local made_for_records\nlocal function records()\nif made_for_records then return made_for_records end\n",
    include_str!("lua/common.lua"),
    include_str!("lua/witness.lua"),
    include_str!("lua/runs.lua"),
    "made_for_records = { R = read_runs, W = write_runs }\nreturn made_for_records\nend\n",
    include_str!("lua/batch.lua"),
    include_str!("lua/chores.lua"),
);

static DIGEST: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(SCRIPT).get_hash().to_owned());

/// One thing that the script is to do. Durations are in ms, and a deadline is in ms on the node's
/// clock. Zero means none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation<'a> {
    /// Takes the lock, and proposes a fencing token. With `sums_shares`, a semaphore's refusal also
    /// identifies its set of holders.
    Acquire { lease: u64, proposal: u64, sums_shares: bool, park: Option<Park> },
    /// Stores the fencing token that the client has settled on.
    StoreToken { token: u64 },
    /// Renews the lease. Until `deadline` it also takes a missing key again.
    Extend { lease: u64, deadline: u64 },
    /// Gives the lock up after `keep`, and leaves a tombstone that lasts for `tombstone`. With
    /// `is_everywhere` the holder is releasing on all nodes, and not undoing an acquire on this
    /// one.
    Release { keep: u64, tombstone: u64, deadline: u64, is_everywhere: bool },
    /// Gives back a grant that made no majority, and restores the waiter's place in the queue.
    Undo,
    /// Forces a release by leaving a tombstone. With `frees` it also deletes the key.
    Revoke { tombstone: u64, frees: bool, reason: &'a str },
    /// Reads a lock's holders and waiters.
    Inspect,
    /// Reads a job's record. The caller `is_bounded` if it has a `keep`.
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

/// What a call says about its caller, and what the node is to do besides the operations.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Preamble {
    /// This is the caller's wall clock as the time since 1970. Witnesses are dated and judged by it
    /// as well as by the node's clock.
    pub(crate) wall: Duration,
    pub(crate) list: ListId,
    /// The node is to return its stamp.
    pub(crate) tells_stamp: bool,
    /// The node is to return its stamp and its time, and to remove some witnesses that have
    /// expired.
    pub(crate) tells_time: bool,
    /// The node is to return its stamp, after removing it if `INFO` shows that it is another
    /// server's.
    pub(crate) checks_server: bool,
}

impl Preamble {
    /// Makes the value for a call that takes no lock and asks for nothing extra.
    pub(crate) fn at(wall: Duration) -> Preamble {
        Preamble { wall, ..Preamble::default() }
    }

    fn chores(self) -> &'static str {
        match (self.checks_server, self.tells_time, self.tells_stamp) {
            (true, true, _) => "it",
            (true, false, _) => "i",
            (false, true, _) => "t",
            (false, false, true) => "s",
            (false, false, false) => "",
        }
    }
}

/// One call of the batch script.
pub(crate) struct Call {
    keys: Words,
    arguments: Words,
    /// This has each item's position and the kind of answer that it gets, in the order in which the
    /// script runs them.
    order: Vec<(usize, Expected)>,
}

impl Call {
    /// Packs `items` into one call. Plain releases run first, so a holder's acquire or extend must
    /// not share a call with its release, which would overtake it. Otherwise each holder's items run
    /// in order.
    pub(crate) fn new(keys: &Keys, preamble: Preamble, items: &[Item<'_>]) -> Call {
        let (order, released, acquired) = running_order(items);
        let item = |(at, _): &(usize, Expected)| &items[*at];
        let numbers = |at: &(usize, Expected)| item(at).operation.spelled().1;
        let (releases, others, acquires) =
            (&order[..released], &order[released..acquired], &order[acquired..]);

        let room = 256 + 224 * items.len();
        let (mut key_words, mut arguments) = (Words::with_room(room), Words::with_room(room));
        key_words.text(keys.hash());
        arguments.number(releases.len()).number(acquires.len()).text(preamble.chores());
        arguments.number(millis(preamble.wall)).text(preamble.list.digits());

        let names = || releases.iter().chain(acquires).map(|at| &item(at).target.names[0]);
        for key in names().map(|name| &name.bytes).chain(names().map(|name| &name.queue)) {
            key_words.joined(keys.tagged(key));
        }
        for release in releases.iter().map(item) {
            arguments.text(release.value);
        }
        for name in names().skip(releases.len()) {
            arguments.number(name.counter);
        }
        for name in names().skip(releases.len()) {
            let [prefix, tag, rest] = keys.tagged(&name.bytes);
            arguments.joined([b"held:", prefix, tag, rest]);
        }
        for acquire in acquires.iter().map(item) {
            arguments.text(acquire.value);
        }
        for [_, proposal, _] in acquires.iter().map(numbers) {
            arguments.number(proposal);
        }
        for [lease, ..] in acquires.iter().map(numbers) {
            arguments.number(lease);
        }
        // Plain extends that follow each other with one lease run together.
        let lease = |at: &(usize, Expected)| item(at).lease_of_plain_extend();
        for group in others.chunk_by(|one, next| lease(one).is_some() && lease(one) == lease(next))
        {
            let Some(lease) = lease(&group[0]) else {
                item(&group[0]).write(keys, &mut key_words, &mut arguments);
                continue;
            };
            arguments.text("x").number(group.len()).number(lease);
            for extend in group.iter().map(item) {
                key_words.joined(keys.tagged(&extend.target.names[0].bytes));
                arguments.text(extend.value);
            }
            for at in group {
                let [_, deadline, _] = numbers(at);
                key_words.text(keys.tombstone(item(at).id));
                arguments.number(deadline);
            }
        }
        Call { keys: key_words, arguments, order }
    }

    /// Makes a call that reads each of `names`. `wall` is the caller's wall clock.
    pub(crate) fn inspect(keys: &Keys, wall: Duration, names: &[LockKey]) -> Call {
        let targets: Vec<_> =
            names.iter().map(|name| Target::one(name.clone(), Mode::Read)).collect();
        let item = |target| Item {
            operation: Operation::Inspect,
            id: Uuid::nil(),
            target,
            mode: Mode::Read,
            value: "",
            note: None,
            place: None,
        };
        Call::new(keys, Preamble::at(wall), &targets.iter().map(item).collect::<Vec<_>>())
    }

    /// Returns the command for a server that already has the script.
    pub(crate) fn by_digest(&self) -> Vec<u8> {
        self.pack("EVALSHA", &DIGEST)
    }

    /// Returns the command for a server that lacks the script. It loads the script as it runs, so
    /// the user needs no right to `SCRIPT`.
    pub(crate) fn with_source(&self) -> Vec<u8> {
        self.pack("EVAL", SCRIPT)
    }

    /// Returns the command for a connection that does not belong to a lane. It changes the script's
    /// text, and so its digest, because a lane takes a missing script for a sign of a restart.
    /// Loading the lanes' own script would hide that sign.
    pub(crate) fn aside(&self) -> Vec<u8> {
        self.pack("EVAL", &[SCRIPT, "-- aside"].concat())
    }

    /// Reads the server's reply. The answers are in the order of the items.
    pub(crate) fn read(&self, reply: Value) -> Result<Reply, Rejection> {
        reply::read(reply, &self.order)
    }

    fn pack(&self, command: &str, script: &str) -> Vec<u8> {
        let mut head = Words::with_room(96);
        head.text(command).text(script).number(self.keys.count);
        let mut digits = itoa::Buffer::new();
        let count = digits.format(head.count + self.keys.count + self.arguments.count);
        [b"*", count.as_bytes(), b"\r\n", &head.bytes, &self.keys.bytes, &self.arguments.bytes]
            .concat()
    }
}

/// Returns the items in the order in which they are to run, and where in it the plain releases end
/// and the plain acquires begin.
fn running_order(items: &[Item<'_>]) -> (Vec<(usize, Expected)>, usize, usize) {
    let (mut order, mut others, mut acquires) = (Vec::with_capacity(items.len()), vec![], vec![]);
    // A plain acquire goes to the end if that takes it past nothing but other holders' plain extends.
    let mut may_go_last = true;
    for (at, item) in items.iter().enumerate().rev() {
        let is_its_own = |(later, _): &(usize, Expected)| items[*later].id == item.id;
        if item.is_plain_release() {
            order.push((at, item.expected()));
        } else if may_go_last && item.is_plain_acquire() && !others.iter().any(is_its_own) {
            acquires.push((at, item.expected()));
        } else {
            may_go_last &= item.lease_of_plain_extend().is_some();
            others.push((at, item.expected()));
        }
    }
    order.reverse();
    let (released, acquired) = (order.len(), order.len() + others.len());
    order.extend(others.into_iter().rev());
    // Names may share a counter, so the highest token must be written last.
    acquires.sort_unstable_by_key(|(at, _)| (items[*at].operation.spelled().1[1], *at));
    order.extend(acquires);
    (order, released, acquired)
}

impl Operation<'_> {
    /// Returns the operation's letter, and those of its arguments that are numbers.
    fn spelled(self) -> (&'static str, [u64; 3]) {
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
    fn expected(&self) -> Expected {
        match self.operation {
            Operation::Acquire { .. } => Expected::Grant,
            Operation::Inspect => Expected::Seen,
            Operation::ReadRuns { .. } | Operation::Counters { .. } => Expected::Stored,
            Operation::Scan { .. } => Expected::Page,
            _ => Expected::Standing,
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

    fn is_plain_acquire(&self) -> bool {
        matches!(self.operation, Operation::Acquire { .. }) && self.is_plain()
    }

    fn is_plain_release(&self) -> bool {
        matches!(self.operation, Operation::Release { keep: 0, tombstone: 0, .. })
            && self.is_plain()
    }

    fn lease_of_plain_extend(&self) -> Option<u64> {
        match self.operation {
            Operation::Extend { lease, .. } if self.is_plain() => Some(lease),
            _ => None,
        }
    }

    /// Adds the item to the call, in the form that `lua/operations.lua` reads.
    fn write(&self, keys: &Keys, key_words: &mut Words, arguments: &mut Words) {
        let (target, (letter, [first, second, third])) = (self.target, self.operation.spelled());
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

/// A command's arguments in the server's wire format. This is used in place of `redis::Cmd`, which
/// would copy each of them twice more.
struct Words {
    bytes: Vec<u8>,
    count: usize,
}

impl Words {
    fn with_room(bytes: usize) -> Words {
        Words { bytes: Vec::with_capacity(bytes), count: 0 }
    }

    fn text(&mut self, word: impl AsRef<[u8]>) -> &mut Words {
        self.joined([word.as_ref()])
    }

    /// Adds one word, which is made of `parts`.
    fn joined<const N: usize>(&mut self, parts: [&[u8]; N]) -> &mut Words {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.bytes.push(b'$');
        self.bytes.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.extend_from_slice(b"\r\n");
        self.count += 1;
        self
    }

    fn number(&mut self, number: impl itoa::Integer) -> &mut Words {
        self.text(itoa::Buffer::new().format(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ACQUIRE: Operation<'_> =
        Operation::Acquire { lease: 1, proposal: 1, sums_shares: false, park: None };
    const EXTEND: Operation<'_> = Operation::Extend { lease: 1, deadline: 0 };

    /// Returns the order in which these operations run. Each comes with its holder's id.
    fn order_of(operations: &[(Operation<'_>, u128)]) -> Vec<usize> {
        let name = Keys::new(Vec::new()).unwrap().lock(b"name").unwrap();
        let (target, mode) = (&Target::one(name, Mode::Exclusive), Mode::Exclusive);
        let mut items = Vec::new();
        for &(operation, id) in operations {
            let id = Uuid::from_u128(id);
            items.push(Item { operation, id, target, mode, value: "", note: None, place: None });
        }
        running_order(&items).0.into_iter().map(|(at, _)| at).collect()
    }

    #[test]
    fn a_plain_acquire_moves_behind_another_holders_extend_but_not_behind_its_own() {
        assert_eq!(order_of(&[(ACQUIRE, 1), (EXTEND, 2)]), [1, 0]);
        assert_eq!(order_of(&[(ACQUIRE, 1), (EXTEND, 1)]), [0, 1]);
        assert_eq!(order_of(&[(ACQUIRE, 1), (Operation::Inspect, 2)]), [0, 1]);
    }
}
