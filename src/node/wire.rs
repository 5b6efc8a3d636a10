//! Requests as arguments of the batch script, and its replies as answers.

use std::sync::LazyLock;
use std::time::Duration;

use redis::Value;

use super::Node;
use super::claim::Claim;
use super::fault::Fault;
use super::request::{Answer, Occupant, Op, Refusal, Request};
use crate::clock;
use crate::keys::Keys;
use crate::target::Mode;

/// A script's functions are made anew for each call, so those that plain operations do not need
/// are made on demand, by `general()`.
const SCRIPT: &str = concat!(
    "local made\nlocal function general()\nif made then return made end\n",
    include_str!("../lua/common.lua"),
    include_str!("../lua/holding.lua"),
    include_str!("../lua/queue.lua"),
    include_str!("../lua/acquire.lua"),
    include_str!("../lua/extend.lua"),
    include_str!("../lua/release.lua"),
    include_str!("../lua/inspect.lua"),
    include_str!("../lua/operations.lua"),
    "made = { run = run, perform = perform, nudge = nudge }\nreturn made\nend\n",
    include_str!("../lua/batch.lua"),
);

static DIGEST: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(SCRIPT).get_hash().to_owned());

/// Arguments in the server's wire format. `redis::Cmd` would copy each of them twice more.
#[derive(Default)]
struct Words {
    bytes: Vec<u8>,
    count: usize,
}

impl Words {
    fn with_room(bytes: usize) -> Words {
        Words { bytes: Vec::with_capacity(bytes), count: 0 }
    }

    fn text(&mut self, word: impl AsRef<[u8]>) -> &mut Words {
        let word = word.as_ref();
        self.bytes.push(b'$');
        for part in [itoa::Buffer::new().format(word.len()).as_bytes(), b"\r\n", word, b"\r\n"] {
            self.bytes.extend_from_slice(part);
        }
        self.count += 1;
        self
    }

    fn number(&mut self, number: impl itoa::Integer) -> &mut Words {
        self.text(itoa::Buffer::new().format(number))
    }
}

/// One call of the batch script.
pub(super) struct Call {
    keys: Words,
    arguments: Words,
    len: usize,
}

impl Call {
    fn start(keys: &Keys, releases: usize, acquires: usize) -> Call {
        let room = 256 + 160 * (releases + acquires);
        let mut call = Call {
            keys: Words::with_room(room),
            arguments: Words::with_room(room),
            len: releases + acquires,
        };
        call.keys.text(keys.counters());
        call.arguments.number(releases).number(acquires);
        call
    }

    pub(super) fn empty(keys: &Keys) -> Call {
        Call::start(keys, 0, 0)
    }

    /// Puts `batch` in the order of the script's replies, and makes its call.
    ///
    /// Plain releases move to the front. None overtakes its own claim's acquire or extend, because
    /// those are not sent once the claim has ended.
    pub(super) fn batch<T>(node: &Node, batch: &mut [T], request: impl Fn(&T) -> &Request) -> Call {
        let is_release = |item: &T| is_plain_release(node, request(item));
        batch.sort_by_key(|item| !is_release(item));
        let (releases, rest) = batch.split_at(batch.partition_point(is_release));
        let is_acquire = |item: &&T| {
            matches!(request(item).op, Op::Acquire { .. }) && is_plain(&request(item).claim)
        };
        let (others, acquires) =
            rest.split_at(rest.len() - rest.iter().rev().take_while(is_acquire).count());

        let mut call = Call::start(&node.settings.keys, releases.len(), acquires.len());
        let names =
            || releases.iter().chain(acquires).map(|item| &request(item).claim.target.names[0]);
        for key in names().map(|name| &name.bytes).chain(names().map(|name| &name.queue)) {
            call.keys.text(key);
        }
        for release in releases {
            call.arguments.text(&request(release).claim.value);
        }
        for name in names().skip(releases.len()) {
            call.arguments.number(name.counter);
        }
        for Request { claim, op, .. } in acquires.iter().map(&request) {
            if let Op::Acquire { lease, proposal } = *op {
                call.arguments.text(&claim.value).number(clock::millis(lease)).number(proposal);
            }
        }
        for Request { claim, op, .. } in others.iter().map(&request) {
            let (letter, arguments) = spell(node, claim, *op);
            call.push(node, letter, arguments, claim);
        }
        call
    }

    /// Adds an operation in the form that `operations.lua` reads.
    pub(super) fn push(&mut self, node: &Node, letter: &str, arguments: [u64; 2], claim: &Claim) {
        let (keys, target) = (&node.settings.keys, &claim.target);
        let (waiter, ticket) =
            claim.place.as_ref().map_or(("", 0), |place| (&place.waiter, place.ticket));
        let is_subscribed = node.wakes.subscribed.get().contains(node.index);
        self.keys.text(keys.tombstone(claim.id));
        self.arguments.text(letter).number(arguments[0]).number(arguments[1]);
        self.arguments.text(&*target.mode.word()).text(&claim.value);
        self.arguments
            .text(waiter)
            .number(ticket)
            .number(u8::from(is_subscribed))
            .number(target.names.len());
        for name in &target.names {
            self.keys.text(&name.bytes).text(&name.queue);
            if target.mode != Mode::Exclusive {
                self.keys.text(keys.shares(name));
            }
            self.arguments.number(name.counter);
        }
        self.len += 1;
    }

    /// How many operations it has.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The call for a server that has the script.
    pub(super) fn by_digest(&self) -> Vec<u8> {
        self.pack("EVALSHA", &DIGEST)
    }

    /// The call for a server that has not. It loads the script, and needs no right to `SCRIPT`.
    pub(super) fn with_source(&self) -> Vec<u8> {
        self.pack("EVAL", SCRIPT)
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

fn is_plain(claim: &Claim) -> bool {
    claim.target.mode == Mode::Exclusive && claim.target.names.len() == 1 && claim.place.is_none()
}

fn is_plain_release(node: &Node, request: &Request) -> bool {
    matches!(request.op, Op::Release { not_before: None })
        && is_plain(&request.claim)
        && !request.claim.doubtful.get().contains(node.index)
}

/// An operation's letter and arguments.
fn spell(node: &Node, claim: &Claim, op: Op) -> (&'static str, [u64; 2]) {
    match op {
        Op::Acquire { lease, proposal } => ("a", [clock::millis(lease), proposal]),
        Op::Record { token } => ("t", [token, 0]),
        Op::Extend { lease, retakes } => ("e", [clock::millis(lease), retakes.into()]),
        Op::StepBack if claim.place.as_ref().is_some_and(|place| !place.is_over()) => ("b", [0, 0]),
        Op::StepBack => ("r", [0, 0]),
        Op::Release { not_before } => {
            let keep = not_before.map_or(0, |moment| clock::millis(moment.left()));
            let is_doubtful = claim.doubtful.get().contains(node.index);
            ("r", [keep, if is_doubtful { clock::millis(claim.longest_lease()) } else { 0 }])
        }
    }
}

/// Reads the reply to one operation.
pub(super) fn answer(op: Op, reply: Value) -> Answer {
    let answer = match (op, reply) {
        (_, Value::ServerError(error)) => Some(Answer::Failed(Fault::from(&error))),
        (Op::Acquire { .. }, Value::Int(counter @ 0..0x20_0000_0000_0000)) => {
            Some(Answer::Granted(counter.unsigned_abs()))
        }
        (Op::Acquire { .. }, reply) => refusal(reply).map(Answer::Refused),
        (_, Value::Int(0)) => Some(Answer::Gone),
        (_, Value::Int(1)) => Some(Answer::Kept),
        (Op::Extend { .. }, Value::Int(2)) => Some(Answer::Retaken),
        (Op::Extend { .. }, Value::Int(3)) => Some(Answer::Revoked),
        _ => None,
    };
    answer.unwrap_or_else(|| Answer::Failed(Fault::protocol()))
}

fn refusal(reply: Value) -> Option<Refusal> {
    let (key_type, value, pttl, last_ticket, rank, look_again, taken): (
        _,
        _,
        _,
        _,
        _,
        _,
        Option<String>,
    ) = redis::from_redis_value(reply).ok()?;
    Some(Refusal {
        key: Occupant::new(key_type, value, pttl),
        last_ticket,
        rank,
        look_again: Duration::from_millis(look_again),
        taken: taken.map(|slots| slots.split(' ').flat_map(str::parse).collect()),
    })
}
