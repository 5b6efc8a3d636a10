//! The promises, as users can observe them. It knows nothing of how the protocol keeps them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use uuid::Uuid;

use crate::dice::ms;
use crate::executor::now;
use crate::format::target::Mode;
use crate::history::broken;
use crate::process::Process;
use crate::protocol::lease::held::Lease;
use crate::protocol::quorum::STRAGGLERS;
use crate::scene::{ALL_SHARED, Play, SHARED, Scene, bits};

/// A lock call that is under way.
#[derive(Clone)]
pub struct Call {
    pub number: u64,
    pub process: Rc<Process>,
    pub names: u32,
    pub mode: Mode,
    pub began: Duration,
    deadline: Duration,
    /// The highest token that a guard had when it began.
    pub floor: Floor,
    changes: u64,
}

/// A token, and when the call that got it began.
pub type Floor = (u64, Duration);

struct Guard {
    call: Call,
    lease: Rc<Lease>,
}

#[derive(Default)]
struct Tokens {
    highest: Floor,
    exclusive: BTreeSet<u64>,
}

pub struct Checker {
    scene: Rc<Scene>,
    pub calls: u64,
    waiting: Vec<Call>,
    guards: Vec<Guard>,
    tokens: [Tokens; 32],
    /// The holders whose exclusion a forced release "now" has given up.
    pub evicted: BTreeSet<Uuid>,
    /// When each holder's release, or its forced release, was confirmed.
    pub released: BTreeMap<Uuid, Duration>,
    pub forced: BTreeMap<Uuid, Duration>,
    /// The calls whose guards were released with a `min_hold`, their ids, and when that ends.
    pub kept: Vec<(Call, Uuid, Duration)>,
    /// Lists that are at odds take turns on nodes of their own, whose counters differ.
    pub are_lists_at_odds: bool,
    /// When a steady scene has frozen a node.
    pub freezes: Vec<Duration>,
    /// When a shared name last changed in a way that may let a waiter in, and how often each has.
    changed: Duration,
    changes: [u64; SHARED.len()],
}

fn conflict(one: &Call, other: &Call) -> bool {
    one.names & other.names != 0 && (one.mode == Mode::Exclusive || one.mode != other.mode)
}

impl Checker {
    pub fn new(scene: Rc<Scene>) -> Checker {
        Checker {
            scene,
            calls: 0,
            waiting: Vec::new(),
            guards: Vec::new(),
            tokens: Default::default(),
            evicted: BTreeSet::new(),
            released: BTreeMap::new(),
            forced: BTreeMap::new(),
            kept: Vec::new(),
            are_lists_at_odds: false,
            freezes: Vec::new(),
            changed: Duration::ZERO,
            changes: Default::default(),
        }
    }

    /// A call that does not count as one, for a guard that is resumed.
    pub fn describe(&self, process: &Rc<Process>, names: u32, mode: Mode) -> Call {
        let floor = bits(names).map(|bit| self.tokens[bit].highest).max().unwrap_or_default();
        Call {
            number: self.calls,
            process: Rc::clone(process),
            names,
            mode,
            began: now(),
            deadline: now(),
            floor,
            changes: self.changes_of(names),
        }
    }

    pub fn begin(
        &mut self,
        process: &Rc<Process>,
        names: u32,
        mode: Mode,
        timeout: Duration,
    ) -> Call {
        self.calls += 1;
        process.first_call.get_or_init(now);
        let call =
            Call { deadline: now().saturating_add(timeout), ..self.describe(process, names, mode) };
        if !timeout.is_zero() && self.scene.play == Play::Steady {
            self.waiting.push(call.clone());
        }
        call
    }

    pub fn has_waited(&self, process: &Rc<Process>, names: u32, span: Duration) -> bool {
        self.waiting.iter().any(|call| {
            Rc::ptr_eq(&call.process, process) && call.names == names && call.began + span <= now()
        })
    }

    /// Notes that something has happened to `names` that may let a waiter in.
    pub fn change(&mut self, names: u32) {
        for bit in bits(names & ALL_SHARED) {
            (self.changed, self.changes[bit]) = (now(), self.changes[bit] + 1);
        }
    }

    fn changes_of(&self, names: u32) -> u64 {
        bits(names & ALL_SHARED).map(|bit| self.changes[bit]).sum()
    }

    /// A call has returned, after so many rounds of voting.
    pub fn end(&mut self, call: &Call, rounds: u32) {
        if self.scene.play != Play::Steady {
            return;
        }
        self.waiting
            .retain(|other| other.number != call.number && !other.process.life.is_killed.get());
        // A waiter asks when it is woken and once a second. One that polls does so less and less often.
        let (changes, seconds) =
            (self.changes_of(call.names) - call.changes, (now() - call.began).as_secs());
        let allowed = 60 + 5 * seconds + changes * if self.scene.may_subscribe { 8 } else { 30 };
        if u64::from(rounds) > allowed {
            let detail = format!(
                "call {} made {rounds} rounds in {seconds} s, while its locks changed {changes} times",
                call.number
            );
            broken("quiet waiting", call.names, detail);
        }
    }

    pub fn granted(&mut self, call: &Call, lease: &Rc<Lease>) {
        if !self.are_lists_at_odds {
            self.check_token(call, lease.token);
        }
        self.check_min_hold(call);
        if self.scene.play == Play::Steady {
            self.check_turn(call);
        }
        self.hold(call, lease);
        self.change(call.names);
    }

    /// A guard has come about, by a grant or from a string.
    pub fn hold(&mut self, call: &Call, lease: &Rc<Lease>) {
        self.guards.push(Guard { call: call.clone(), lease: Rc::clone(lease) });
        self.guards.retain(|Guard { call: Call { process, .. }, lease }| {
            !process.life.is_killed.get()
                && !self.evicted.contains(&lease.claim.id)
                && !lease.remaining(&*process.host).is_zero()
        });
        let Some((_, others)) =
            self.guards.split_last().filter(|(last, _)| Rc::ptr_eq(&last.lease, lease))
        else {
            return;
        };
        if let Some(other) = others.iter().find(|other| conflict(call, &other.call)) {
            let (theirs, left) = (&other.call, other.lease.remaining(&*other.call.process.host));
            let detail = format!(
                "call {} has a guard while that of call {} has {left:?} left",
                call.number, theirs.number
            );
            broken("exclusion", call.names, detail);
        }
        let count = 1 + others.iter().filter(|other| other.call.names == call.names).count();
        if matches!(call.mode, Mode::Permit(permits) if count > permits.into()) {
            broken("permits", call.names, format!("{count} guards are valid on {:?}", call.mode));
        }
    }

    /// A writer is about to become a reader.
    pub fn downgrade(&mut self, lease: &Rc<Lease>) {
        let guards = self.guards.iter_mut().filter(|guard| Rc::ptr_eq(&guard.lease, lease));
        guards.for_each(|guard| guard.call.mode = Mode::Read);
    }

    fn check_min_hold(&mut self, call: &Call) {
        self.kept.retain(|(_, id, end)| now() < *end && !self.evicted.contains(id));
        if let Some((other, _, end)) = self.kept.iter().find(|(other, ..)| conflict(call, other)) {
            let (ours, theirs, left) = (call.number, other.number, *end - now());
            let detail =
                format!("call {ours} won while the min_hold of call {theirs} has {left:?} left");
            broken("min_hold", call.names, detail);
        }
    }

    /// Starts the order of tokens anew, because the counters are lost and no clock stands in for them.
    pub fn forget_tokens(&mut self, names: u32) {
        bits(names).for_each(|bit| self.tokens[bit] = Tokens::default());
    }

    fn check_token(&mut self, call: &Call, token: u64) {
        if token <= call.floor.0 {
            let detail = format!(
                "call {} got token {token}, and a guard had {} before it began",
                call.number, call.floor.0
            );
            broken("token order", call.names, detail);
        }
        for tokens in bits(call.names) {
            let tokens = &mut self.tokens[tokens];
            tokens.highest = tokens.highest.max((token, call.began));
            if call.mode == Mode::Exclusive && !tokens.exclusive.insert(token) {
                broken(
                    "token order",
                    call.names,
                    format!("call {} got token {token}, which another holder had", call.number),
                );
            }
        }
    }

    /// What connecting, subscribing and a few rounds take at most.
    fn a_moment(&self) -> Duration {
        ms(100) + 60 * self.scene.delay
    }

    /// When the call began, or when its new process had waited long enough for a node that is frozen.
    fn arrival(&self, call: &Call) -> Duration {
        let wait = if self.freezes.is_empty() { Duration::ZERO } else { STRAGGLERS };
        call.began.max(*call.process.first_call.get().unwrap_or(&call.began) + wait)
    }

    fn check_turn(&self, call: &Call) {
        let is_passed = |other: &&Call| {
            conflict(call, other)
                && self.arrival(other) + self.a_moment() < call.began
                && other.deadline > now() + self.a_moment()
                && !other.process.life.is_killed.get()
        };
        if let Some(other) = self.waiting.iter().find(is_passed) {
            let detail = format!(
                "call {} won, and call {} came {:?} before it",
                call.number,
                other.number,
                call.began - other.began
            );
            broken("order of arrival", call.names, detail);
        }
        // Without wake-ups a waiter polls, more slowly the longer it has waited and the further back it is.
        // A waiter whose time is up leaves the line before it returns.
        let leaving = self
            .waiting
            .iter()
            .map(|other| other.deadline)
            .filter(|at| *at <= now() + self.a_moment());
        let changed = leaving.fold(self.changed, Duration::max);
        let since = self.arrival(call).max(if call.names & ALL_SHARED == 0 {
            Duration::ZERO
        } else {
            changed
        });
        let callers = (self.scene.machines * self.scene.callers) as u32;
        let polling = if self.scene.may_subscribe {
            Duration::ZERO
        } else {
            (since - call.began) * callers / 4
        };
        // A token's second round needs the nodes of its first, and so waits for one that freezes between them.
        let was_caught = self.freezes.iter().any(|at| at.abs_diff(since) < 10 * self.scene.delay);
        let stall = if was_caught { self.scene.node_timeout } else { Duration::ZERO };
        // A call whose time is up is only settling a split vote, and may not have subscribed.
        if now() > since + self.a_moment() + polling + stall && call.deadline > now() {
            broken(
                "prompt hand-off",
                call.names,
                format!("call {} won {:?} after its turn had come", call.number, now() - since),
            );
        }
    }
}
