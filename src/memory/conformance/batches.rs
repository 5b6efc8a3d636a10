//! Random batches of the locks' own script, among the writes of foreign clients.

use std::cell::RefCell;
use std::collections::HashSet;
use std::mem::discriminant;
use std::time::Duration;

use fastrand::Rng;
use uuid::Uuid;

use super::pair::{Pair, pack};
use crate::format::call::{Call, Preamble};
use crate::format::info::Incarnation;
use crate::format::keys::Keys;
use crate::format::lists::{List, ListId};
use crate::format::operation::{Item, Operation, Park};
use crate::format::papers::{FillState, Papers};
use crate::format::reply::Rejection;
use crate::format::target::{Mode, Target};
use crate::format::voucher::Voucher;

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
    "HDEL",
    "HSCAN",
    "INFO",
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

/// There are this many kinds of `Answer`, and the test must see each of them.
const ANSWERS: usize = 11;

const LINES: [&str; 7] = [
    "9 started a 1 1 0 a 1 host\n",
    "9 failed b 1 1 2 - 1 host\n9 checkpoint 1 YQ\n",
    "10 succeeded c 1 1 2 0 1 host\n9 started a 1 1 0 a 1 host\n",
    "9 succeeded d 1 1 2 0 1 host\n9 forgotten 1\n",
    "9 started a 1 1 0 a 1 host\n9 forgotten 0\n9 checkpoint 2 Yg\n",
    "8 failed e 1 1 2 - 1 host keep=5\n",
    "9 started\n",
];

/// The id in a stamp, and states for that data and for other data.
const STAMP_ID: Uuid = Uuid::from_u128(0xab);
const STATES: [&str; 3] = [
    "000000000000000000000000000000ab cd=7",
    "000000000000000000000000000000ab filled",
    "cd filled",
];

/// One holder or waiter, for which the test sends operations.
struct TestClaim {
    id: Uuid,
    target: Target,
    value: String,
    waiter: String,
}

/// Makes claims in every mode on three names. Client 0 listens for its waiters, and client 1 has
/// died.
fn claims(keys: &Keys) -> Vec<TestClaim> {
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
        TestClaim { id, target: Target::new(keys, names, mode).unwrap(), value, waiter }
    };
    (0..).zip(wanted.into_iter().chain(wanted)).map(claim).collect()
}

fn random_item<'a>(random: &mut Rng, claim: &'a TestClaim, now: u64) -> Item<'a> {
    let span = random.choice([2, 10, 50, 5000]).unwrap();
    let deadline = random.choice([0, now, now + 2, now + 5000]).unwrap();
    let token =
        random.choice([9, 1_000_000_000_000_000]).unwrap() + now % 100_000 + random.u64(..4);
    let tombstone = random.u64(1..20);
    let is_everywhere = random.bool();
    let operation = match random.u8(..30) {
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
        7 => Operation::StoreToken { token },
        8..11 => Operation::Extend { lease: span, deadline },
        11..15 => Operation::Release { keep: 0, tombstone: 0, deadline: 0, is_everywhere },
        15 => Operation::Release { keep: 0, tombstone, deadline: 0, is_everywhere },
        16 => Operation::Release { keep: span, tombstone: tombstone / 2, deadline, is_everywhere },
        17 => Operation::Undo,
        18 => Operation::Revoke {
            tombstone,
            frees: random.bool(),
            reason: random.choice(["", "stuck"]).unwrap(),
        },
        19 => Operation::ReadRuns { is_bounded: random.bool() },
        20..23 => Operation::WriteRuns {
            lines: random.choice(LINES).unwrap(),
            life: random.choice([span, 9 << 40]).unwrap(),
        },
        23 => Operation::Counters {
            raised: "7 12 4095 1000000000000000 ",
            reads: random.u8(..20) == 0,
        },
        24 => Operation::Scan { cursor: "0", longest_left_out: random.choice([0, 10]).unwrap() },
        25 | 26 => Operation::CopyLock { left: span },
        27 => Operation::CopyTombstone {
            witness: random.choice(["1released", "0released", "11", "01 stuck"]).unwrap(),
            left: tombstone,
        },
        28 => Operation::NoteProgress { state: random.choice(STATES).unwrap() },
        _ => Operation::Inspect,
    };
    let has_place = match operation {
        Operation::Undo | Operation::Acquire { park: Some(_), .. } => true,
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

/// Makes a command that disturbs a claim: a write by someone else, a loss of data, or a place that
/// is about to end.
fn meddle(random: &mut Rng, keys: &Keys, claim: &TestClaim, now: u64) -> Vec<u8> {
    let name = &claim.target.names[0];
    let (ending, place) = (format!("-{}", 2 * (now + 2)), format!("~{}", claim.waiter));
    let counter = name.counter.to_string();
    let (shares, runs) = (keys.shares(name), keys.runs(name.name()));
    let (tombstone, note) = (keys.tombstone(claim.id), keys.note(claim.id));
    let words: &[&[u8]] = match random.u8(..17) {
        0 => &[b"SET", &name.bytes, b"foreign", b"PX", b"20"],
        1 => &[b"SET", &name.bytes, b"foreign"],
        2 => &[b"HSET", &name.bytes, b"foreign", b""],
        3 => &[b"SET", &name.queue, b"foreign", b"PX", b"5"],
        4 => &[b"HSET", keys.hash(), counter.as_bytes(), b"junk"],
        5 => &[b"DEL", &name.bytes],
        6 => &[b"SCRIPT", b"FLUSH"],
        7 | 8 => &[b"ZADD", &name.queue, b"XX", ending.as_bytes(), place.as_bytes()],
        9 | 10 => &[b"DEL", &name.bytes, &shares],
        11 => &[b"DEL", &shares],
        12 => &[b"DEL", &runs, &tombstone, &note],
        13 => &[b"DEL", keys.hash()],
        _ => &[b"FLUSHALL"],
    };
    pack(words)
}

/// Picks a caller's wall clock, which may be a little or a lot behind the server's or ahead of it.
fn random_wall(random: &mut Rng, now: Duration) -> Duration {
    let [behind, ahead] = [(); 2].map(|()| random.choice([0, 0, 0, 5, 30, 9000]).unwrap());
    now - Duration::from_millis(behind) + Duration::from_millis(ahead)
}

fn random_list(random: &mut Rng) -> ListId {
    ListId::of(std::iter::once(random.choice(["ab", "cd"])))
}

/// Reads the papers and changes them, or asks for a voucher, as a client does when it connects.
fn meet(pair: &mut Pair, random: &mut Rng, keys: &Keys, run_id: &str) {
    let Ok(papers) = Papers::read(pair.send(&Papers::ask(keys))) else { return };
    let wall = random_wall(random, pair.now());
    let server =
        Incarnation { run_id: random.choice([run_id, "other"]).map(Into::into), followed: None };
    let list = |id| List { id, as_of: (wall, wall), members: Vec::new() };
    let amendment = match random.u8(..7) {
        0..3 => papers.amend().new_stamp(&STAMP_ID.simple().to_string(), &server, wall),
        3 => papers.amend().state(&FillState::New),
        4 | 5 => {
            let (ours, theirs) = (random_list(random), [list(random_list(random))]);
            papers.amend().lists(&[list(ours)], &theirs).mark_replaced(&theirs, ours, true)
        }
        _ => {
            let new = random.bool().then(|| Voucher::new(Uuid::from_u128(random.u128(..2)), None));
            pair.send(&Voucher::ask(keys, random.choice(["ab", "cd"]).unwrap(), new.as_ref()));
            return;
        }
    };
    pair.send(&amendment.packed(keys, wall));
}

#[test]
fn batches_do_as_on_a_real_server() {
    let (mut pair, mut random) = (Pair::start(), Rng::with_seed(4));
    let keys = Keys::new(b"app:".to_vec()).unwrap();
    let claims = claims(&keys);
    let run_id = pair.run_id();
    let answers = RefCell::new(HashSet::new());
    pair.subscribe(&keys.channel(Uuid::from_u128(0)));
    pair.send(&pack(&["TIME"]));
    let mut step = |pair: &mut Pair| {
        let now = pair.now().as_millis() as u64;
        pair.vary_faults(&mut random, DENIABLE);
        if random.u8(..10) == 0 {
            let claim = random.choice(&claims).unwrap();
            pair.send(&meddle(&mut random, &keys, claim, now));
        }
        if random.u8(..20) == 0 {
            meet(pair, &mut random, &keys, &run_id);
        }
        let count = random.usize(..5);
        let item = |_| {
            let claim = random.choice(&claims).unwrap();
            random_item(&mut random, claim, now)
        };
        let mut items: Vec<_> = (0..count).map(item).collect();
        // Each server walks a hash in an order of its own. If a denied command stopped the walk
        // halfway, the two would rightly differ, so no walk is sent then.
        let may_walk = !["HGET", "HSET", "HDEL"].iter().any(|command| pair.denies(command));
        items.retain(|item| may_walk || !matches!(item.operation, Operation::Scan { .. }));
        let preamble = Preamble {
            wall: random_wall(&mut random, pair.now()),
            list: random_list(&mut random),
            tells_stamp: random.bool(),
            tells_time: may_walk && random.u8(..4) == 0,
            checks_server: random.u8(..8) == 0,
        };
        let call = Call::new(&keys, preamble, &items);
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
