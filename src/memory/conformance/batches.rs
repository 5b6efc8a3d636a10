//! Random batches of the locks' own script, among the writes of foreign clients.

use std::cell::RefCell;
use std::collections::HashSet;
use std::mem::discriminant;

use fastrand::Rng;
use uuid::Uuid;

use super::pair::{Pair, pack};
use crate::format::call::{About, Call, Item, Operation, Park};
use crate::format::keys::Keys;
use crate::format::reply::Rejection;
use crate::format::target::{Mode, Target};

const DENIABLE: &[&str] = &[
    "GET",
    "MGET",
    "SET",
    "DEL",
    "EXISTS",
    "PTTL",
    "PEXPIRE",
    "TYPE",
    "TIME",
    "HGET",
    "HMGET",
    "HSET",
    "ZADD",
    "ZREM",
    "ZSCORE",
    "ZCARD",
    "ZRANK",
    "ZRANGE",
    "ZRANGEBYSCORE",
    "ZREMRANGEBYSCORE",
    "PUBLISH",
    "PUBSUB",
];

/// How many kinds of `Answer` there are.
const ANSWERS: usize = 10;

const LINES: [&str; 4] =
    ["9 started a\n", "9 failed b\n", "10 succeeded c\n9 started a\n", "9 succeeded d\n"];

struct Claim {
    id: Uuid,
    target: Target,
    value: String,
    waiter: String,
}

/// Claims in every mode on three names. Client 0 listens for its waiters, and client 1 has died.
fn claims(keys: &Keys) -> Vec<Claim> {
    let wanted: [(&[&str], Mode); 7] = [
        (&["a"], Mode::Exclusive),
        (&["b"], Mode::Exclusive),
        (&["a", "b"], Mode::Exclusive),
        (&["b"], Mode::Read),
        (&["c"], Mode::Read),
        (&["c"], Mode::Permit(2)),
        (&["c"], Mode::Permit(2)),
    ];
    let claim = |(number, (names, mode)): (u128, (&[&str], Mode))| {
        let (id, client) = (Uuid::from_u128((number + 1) << 120), Uuid::from_u128(number % 2));
        let value = match mode {
            Mode::Permit(_) => format!("{} ql1 {} 0 1 host", number % 2, id.simple()),
            _ => format!("ql1 {} 0 1 host", id.simple()),
        };
        let waiter = format!("{}:{number} {} 1 host", client.simple(), mode.word());
        Claim { id, target: Target::new(keys, names, mode).unwrap(), value, waiter }
    };
    (0..).zip(wanted.into_iter().chain(wanted)).map(claim).collect()
}

fn random_item<'a>(random: &mut Rng, claim: &'a Claim, now: u64) -> Item<'a> {
    let span = random.choice([2, 10, 50, 5000]).unwrap();
    let deadline = random.choice([0, now, now + 2, now + 5000]).unwrap();
    let token =
        random.choice([9, 1_000_000_000_000_000]).unwrap() + now % 100_000 + random.u64(..4);
    let tombstone = random.u64(1..20);
    let operation = match random.u8(..25) {
        0..7 => {
            let is_permit = matches!(claim.target.mode, Mode::Permit(_));
            let park = (claim.target.mode == Mode::Exclusive
                && claim.target.names.len() == 1
                && random.u8(..4) == 0)
                .then_some(Park { span: 50, node: 1 });
            Operation::Acquire {
                lease: span,
                proposal: token,
                sums_shares: is_permit && random.bool(),
                park,
            }
        }
        7 => Operation::Record { token },
        8..11 => Operation::Extend { lease: span, deadline },
        11..15 => Operation::Release { keep: 0, tombstone: 0, deadline: 0 },
        15 => Operation::Release { keep: 0, tombstone, deadline: 0 },
        16 => Operation::Release { keep: span, tombstone: tombstone / 2, deadline },
        17 => Operation::StepBack,
        18 => Operation::Revoke {
            tombstone,
            frees: random.bool(),
            reason: random.choice(["", "stuck"]).unwrap(),
        },
        19 => Operation::ReadRuns,
        20..23 => Operation::WriteRuns { lines: random.choice(LINES).unwrap(), life: span },
        23 if random.u8(..20) == 0 => Operation::Counters { raised: "7 12 4095 1000000000000000 " },
        _ => Operation::Inspect,
    };
    let has_place = match operation {
        Operation::StepBack | Operation::Acquire { park: Some(_), .. } => true,
        Operation::Release { .. } => random.bool(),
        _ => random.u8(..4) == 0,
    };
    let is_foreign = matches!(operation, Operation::Revoke { .. }) && random.bool();
    Item {
        operation,
        id: claim.id,
        target: &claim.target,
        mode: match claim.target.mode {
            Mode::Exclusive if claim.target.names.len() == 1 && random.u8(..10) == 0 => Mode::Read,
            mode => mode,
        },
        note: random
            .choice([None, None, None, Some("-"), Some("1 9 0 old"), Some("2 9 0 new")])
            .unwrap(),
        value: if is_foreign { "" } else { &claim.value },
        place: has_place.then(|| (claim.waiter.as_str(), random.u64(1..5), random.bool())),
    }
}

/// A write by someone else, a loss of data, or a place that is about to end.
fn meddle(random: &mut Rng, keys: &Keys, claim: &Claim, now: u64) -> Vec<u8> {
    let name = &claim.target.names[0];
    let (ending, place) = (format!("-{}", 2 * (now + 2)), format!("~{}", claim.waiter));
    let counter = name.counter.to_string();
    let words: &[&[u8]] = match random.u8(..12) {
        0 => &[b"SET", &name.bytes, b"foreign", b"PX", b"20"],
        1 => &[b"SET", &name.bytes, b"foreign"],
        2 => &[b"HSET", &name.bytes, b"foreign", b""],
        3 => &[b"SET", &name.queue, b"foreign", b"PX", b"5"],
        4 => &[b"HSET", keys.hash(), counter.as_bytes(), b"junk"],
        5 => &[b"DEL", &name.bytes],
        6 => &[b"SCRIPT", b"FLUSH"],
        7 | 8 => &[b"ZADD", &name.queue, b"XX", ending.as_bytes(), place.as_bytes()],
        _ => &[b"FLUSHALL"],
    };
    pack(words)
}

#[test]
fn batches_do_as_on_a_real_server() {
    let (mut pair, mut random) = (Pair::start(), Rng::with_seed(4));
    let keys = Keys::new(b"app:".to_vec()).unwrap();
    let claims = claims(&keys);
    let answers = RefCell::new(HashSet::new());
    pair.subscribe(&keys.channel(Uuid::from_u128(0)));
    let mut step = |pair: &mut Pair| {
        let now = pair.now().as_millis() as u64;
        pair.vary_faults(&mut random, DENIABLE);
        if random.u8(..10) == 0 {
            let claim = random.choice(&claims).unwrap();
            pair.send(&meddle(&mut random, &keys, claim, now));
        }
        let count = random.usize(..5);
        let item = |_| {
            let claim = random.choice(&claims).unwrap();
            random_item(&mut random, claim, now)
        };
        let items: Vec<_> = (0..count).map(item).collect();
        let id = Uuid::from_u128(random.u128(..));
        let abouts = [
            About::Nothing,
            About::Stamp(id),
            About::StampAndTime(Some(id)),
            About::StampAndTime(None),
        ];
        let call = Call::new(&keys, random.choice(abouts).unwrap(), &items);
        let reply = match call.read(pair.send(&call.by_digest())) {
            Err(Rejection::NoScript) => call.read(pair.send(&call.with_source())),
            reply => reply,
        };
        answers
            .borrow_mut()
            .extend(reply.iter().flat_map(|reply| &reply.answers).map(discriminant));
    };
    // The rarest answers need a key that has not yet expired, which depends on the machine's pace.
    for _ in (0..10).take_while(|_| answers.borrow().len() < ANSWERS) {
        pair.repeat(2000, &mut step);
    }
    assert_eq!(answers.borrow().len(), ANSWERS, "the batches must reach every kind of answer");
}
