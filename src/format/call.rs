//! Packing operations into one call of the batch script, in the form that `lua/batch.lua` reads.

use std::sync::LazyLock;
use std::time::Duration;

use redis::Value;
use uuid::Uuid;

use super::keys::{Keys, LockKey};
use super::lists::ListId;
use super::operation::{Item, Operation};
use super::reply::{self, Expected, Rejection, Reply};
use super::target::{Mode, Target};
use super::words::Words;
use crate::moment::millis;

/// The batch script, joined from its files.
///
/// Lua makes a script's functions anew for each call, which costs time. So they are made in three
/// groups, each only when a call needs it:
///
/// - `general()` makes the functions for whatever the quick paths in `batch.lua` cannot do.
/// - `rare_operations()` makes those for inspecting and healing.
/// - `records()` makes the few that read and write jobs' records. They are a group of their own
///   because a list of jobs makes many calls that do nothing else.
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
    /// Makes the preamble of a call that takes no lock and asks for nothing extra.
    pub(crate) fn at(wall: Duration) -> Preamble {
        Preamble { wall, ..Preamble::default() }
    }

    /// Returns the letters by which `lua/chores.lua` knows what to do besides the operations.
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
        let (order, others_start, acquires_start) = running_order(items);
        let in_order: Vec<_> = order.iter().map(|(at, _)| &items[*at]).collect();
        let releases = &in_order[..others_start];
        let others = &in_order[others_start..acquires_start];
        let acquires = &in_order[acquires_start..];

        let room = 256 + 224 * items.len();
        let mut call =
            Call { keys: Words::with_room(room), arguments: Words::with_room(room), order };
        call.keys.text(keys.hash());
        call.arguments.number(releases.len()).number(acquires.len()).text(preamble.chores());
        call.arguments.number(millis(preamble.wall)).text(preamble.list.digits());
        call.write_plain(keys, releases, acquires);

        // Plain extends that follow each other and have the same lease form one group. Any other
        // item is alone in its group.
        let groups = others.chunk_by(|one, next| {
            let lease = one.lease_of_plain_extend();
            lease.is_some() && lease == next.lease_of_plain_extend()
        });
        for group in groups {
            match group[0].lease_of_plain_extend() {
                Some(lease) => call.write_extends(keys, lease, group),
                None => group[0].write(keys, &mut call.keys, &mut call.arguments),
            }
        }
        call
    }

    /// Writes the plain releases and acquires. Keys and arguments of one kind stand together, so
    /// that the script can pass them all to one command.
    fn write_plain(&mut self, keys: &Keys, releases: &[&Item<'_>], acquires: &[&Item<'_>]) {
        for item in releases.iter().chain(acquires) {
            self.keys.joined(keys.tagged(&item.target.names[0].bytes));
        }
        for item in releases.iter().chain(acquires) {
            self.keys.joined(keys.tagged(&item.target.names[0].queue));
        }
        for release in releases {
            self.arguments.text(release.value);
        }
        for acquire in acquires {
            self.arguments.number(acquire.target.names[0].counter);
        }
        for acquire in acquires {
            let [prefix, tag, rest] = keys.tagged(&acquire.target.names[0].bytes);
            self.arguments.joined([b"held:", prefix, tag, rest]);
        }
        for acquire in acquires {
            self.arguments.text(acquire.value);
        }
        for acquire in acquires {
            let [_, proposal, _] = acquire.numbers();
            self.arguments.number(proposal);
        }
        for acquire in acquires {
            let [lease, ..] = acquire.numbers();
            self.arguments.number(lease);
        }
    }

    /// Writes plain extends that all have this `lease`, as the script's operation `x`.
    fn write_extends(&mut self, keys: &Keys, lease: u64, extends: &[&Item<'_>]) {
        self.arguments.text("x").number(extends.len()).number(lease);
        for extend in extends {
            self.keys.joined(keys.tagged(&extend.target.names[0].bytes));
            self.arguments.text(extend.value);
        }
        for extend in extends {
            let [_, deadline, _] = extend.numbers();
            self.keys.text(keys.tombstone(extend.id));
            self.arguments.number(deadline);
        }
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
    // The script runs the plain acquires last. An acquire may be moved there only if all that it
    // passes are plain extends of other holders, so the items are looked at from the end.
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
    let (others_start, acquires_start) = (order.len(), order.len() + others.len());
    order.extend(others.into_iter().rev());
    // Names may share a counter, so the highest token must be written last.
    acquires.sort_unstable_by_key(|(at, _)| {
        let [_, proposal, _] = items[*at].numbers();
        (proposal, *at)
    });
    order.extend(acquires);
    (order, others_start, acquires_start)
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
