//! Everything in one run: the nodes, the machines and their processes, and the checker.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use redis::Value;

use crate::checker::Checker;
use crate::clocks::{Clock, DAY, EPOCH};
use crate::dice::{self, ms, percent};
use crate::elections::Terms;
use crate::executor::now;
use crate::format::target::Mode;
use crate::history::{self, About, broken};
use crate::host::Host;
use crate::jobs::Jobs;
use crate::network::{Link, Network};
use crate::node::{HASH, Node};
use crate::process::Process;
use crate::scene::{self, ALL_SHARED, Play, Scene, Twist, names_in};

const HOUR: Duration = Duration::from_secs(3600);

/// A guard as a string, on its way to another caller.
pub struct Letter {
    pub text: String,
    pub names: u32,
    pub mode: Mode,
    pub is_released: bool,
    pub kept_until: Option<Duration>,
}

pub struct World {
    pub scene: Rc<Scene>,
    pub network: Rc<Network>,
    pub checker: Rc<RefCell<Checker>>,
    /// Each machine's present process.
    pub processes: RefCell<Vec<Option<Rc<Process>>>>,
    pub letters: RefCell<VecDeque<Letter>>,
    pub jobs: RefCell<Jobs>,
    pub terms: RefCell<Terms>,
    /// When so many nodes last lacked their data at once that all of some majority did.
    majority_forgot: Cell<Option<Duration>>,
    /// When a node was last seen to lack data.
    last_unfilled: Cell<Duration>,
    /// For how long the play lets time pass with no process at work.
    pub idle: Rc<Cell<Duration>>,
    /// Set when the callers are to take their last turn.
    pub is_ending: Cell<bool>,
    /// How many waiters a steady scene has killed.
    pub kills: Cell<u32>,
    /// When the nodes that a steady scene has frozen are well again.
    pub recovers_at: Cell<Duration>,
    /// Each machine's monotonic clock and wall clock.
    clocks: RefCell<Vec<[Clock; 2]>>,
    started: Cell<u32>,
}

impl World {
    pub fn new(scene: Scene) -> Rc<World> {
        let scene = Rc::new(scene);
        let checker = Rc::new(RefCell::new(Checker::new(Rc::clone(&scene))));
        let link = |_| {
            let is_even = matches!(scene.play, Play::Crowd(_) | Play::Lists);
            let delay = scene.delay / if is_even { 1 } else { dice::one_of(&[1, 1, 2, 20]) };
            Cell::new(Link { delay, ..Link::default() })
        };
        let far_ahead = dice::some_of(
            if scene.has_wrong_clocks {
                dice::one_of(&[0, scene.minority(), scene.minority()])
            } else {
                0
            },
            scene.nodes,
        );
        let (watched, lease) = (Rc::downgrade(&checker), scene.longest_lease());
        let network = Network {
            nodes: (0..scene.nodes)
                .map(|node| RefCell::new(new_node(&scene, far_ahead.contains(&node))))
                .collect(),
            links: (0..scene.machines).map(|_| (0..scene.nodes).map(link).collect()).collect(),
            loses_tails: Cell::new(scene.play == Play::Storm),
            run_late: Box::new(move |network, node, packed, run| match watched.upgrade() {
                Some(checker) if has_extend(packed) => {
                    run_late_extend(network, &checker.borrow(), lease, node, run)
                }
                _ => run(),
            }),
        };
        if scene.has_wild_counters() {
            for item in 0..10 {
                let field = scene::keys()
                    .lock(format!("item-1-{item}").as_bytes())
                    .expect("the name is good")
                    .counter;
                network.nodes[0].borrow_mut().command(&[
                    "HSET",
                    HASH,
                    &field.to_string(),
                    "9007199254740000",
                ]);
            }
        }
        let clocks = |_| {
            let wrong = [EPOCH - DAY, EPOCH - ms(5000), EPOCH, EPOCH + ms(5000), EPOCH + DAY];
            let wall = if scene.has_wrong_clocks { dice::one_of(&wrong) } else { EPOCH };
            [Clock::new(dice::any_scale(DAY), scene.drifts), Clock::new(wall, false)]
        };
        Rc::new(World {
            network: Rc::new(network),
            checker,
            processes: RefCell::new(vec![None; scene.machines]),
            letters: RefCell::default(),
            jobs: RefCell::default(),
            terms: RefCell::default(),
            majority_forgot: Cell::new(None),
            last_unfilled: Cell::default(),
            idle: Rc::default(),
            is_ending: Cell::new(false),
            kills: Cell::new(0),
            recovers_at: Cell::default(),
            clocks: RefCell::new((0..scene.machines).map(clocks).collect()),
            started: Cell::new(0),
            scene,
        })
    }

    pub fn start_process(&self, machine: usize) -> Rc<Process> {
        self.start_process_on(machine, &Vec::from_iter(0..self.scene.nodes))
    }

    /// Starts a process that is given only the nodes of `list`.
    pub fn start_process_on(&self, machine: usize, list: &[usize]) -> Rc<Process> {
        let (scene, number) = (&self.scene, self.started.replace(self.started.get() + 1));
        let host = Host::new(
            machine,
            list.len(),
            self.clocks.borrow()[machine],
            scene.lane_capacity,
            scene.may_subscribe,
        );
        let min_replicas = u8::from(scene.twist == Twist::Replicated);
        let spell = |node| match scene.spells_apart() {
            true => format!("{node} as machine {machine} spells it"),
            false => format!("{node}"),
        };
        let nodes = list.iter().map(|node| (spell(node).into(), min_replicas)).collect();
        let process =
            Process::start(number, &self.network, list, nodes, host, scene.settings(number));
        self.processes.borrow_mut()[machine] = Some(Rc::clone(&process));
        process
    }

    /// Sets the wall clock of the processes that `machine` starts from now on.
    pub fn set_wall_clock_ahead_of(&self, machine: usize, other: usize, span: Duration) {
        let mut clocks = self.clocks.borrow_mut();
        clocks[machine][1].origin = clocks[other][1].origin + span;
    }

    pub fn calls(&self) -> u64 {
        self.checker.borrow().calls
    }

    /// Whether any node has lost data, and so tombstones, since `time`.
    pub fn was_wiped_since(&self, time: Duration) -> bool {
        was_wiped_since(&self.network, time)
    }

    /// Notes that a node has just lost data.
    pub fn note_loss(&self, node: usize) {
        let nodes = &self.network.nodes;
        nodes[node].borrow_mut().wiped = Some(now());
        if 2 * self.unfilled() > nodes.len() {
            self.majority_forgot.set(Some(now()));
            self.forget_lost_jobs();
        }
    }

    /// A rolling restart gives the clients time to save every record, so it excuses none.
    fn forget_lost_jobs(&self) {
        if self.scene.play != Play::Rolling {
            self.jobs.borrow_mut().note_loss(&self.network);
        }
    }

    /// Notes that a write to a record, which began at `time`, is over. The nodes may have lost it already.
    pub fn note_write_since(&self, time: Duration) {
        if self.was_wiped_since(time) {
            self.forget_lost_jobs();
        }
    }

    /// Whether a node that lost its data after `lost_after` may still have lacked some of it at `time`.
    pub fn was_unfilled_since(&self, time: Duration, lost_after: Duration) -> bool {
        self.was_wiped_since(lost_after)
            && (self.unfilled() > 0
                || self.last_unfilled.get() >= time
                || self.was_wiped_since(time))
    }

    /// Notes whether any node lacks data now.
    pub fn look_at_fills(&self) {
        if self.unfilled() > 0 {
            self.last_unfilled.set(now());
        }
    }

    fn unfilled(&self) -> usize {
        self.network.nodes.iter().filter(|node| !node.borrow_mut().is_filled()).count()
    }

    /// Whether a counter from `time` may be unknown to every node within reach, while the nodes'
    /// clocks, which otherwise stand in for it, have been stepped.
    pub fn may_have_lost_counters_since(&self, time: Duration) -> bool {
        self.network.nodes.iter().any(|node| node.borrow().stepped.is_some())
            && self.was_wiped_since(time)
            && (self.unfilled() > 0 || self.majority_forgot.get().is_some_and(|at| at >= time))
    }

    /// Takes every tombstone off the nodes.
    pub fn forget_tombstones(&self) {
        for node in &self.network.nodes {
            let mut node = node.borrow_mut();
            for key in node.keys().iter().filter(|key| key.contains(":ended:")) {
                node.command(&["DEL", key]);
                node.command(&["HDEL", HASH, &format!("ended:{key}")]);
            }
        }
    }

    /// Takes a mutex off a node without a trace, as if the node had never had it.
    pub fn erase(&self, node: usize, name: &str) {
        let mut node = self.network.nodes[node].borrow_mut();
        node.command(&["DEL", name]);
        node.command(&["HDEL", HASH, &format!("held:{name}")]);
    }

    /// Puts the key of a holder that is long gone on a node, if the name is free there.
    pub fn leave_junk(&self, node: usize, names: u32, life: Duration) {
        let value = format!("ql1 {} 0 1 gone", dice::id().simple());
        for (_, name) in names_in(names) {
            self.network.nodes[node].borrow_mut().command(&[
                "SET",
                &name,
                &value,
                "NX",
                "PX",
                &life.as_millis().max(1).to_string(),
            ]);
        }
        history::note(About::Fault, "stray key", format_args!("on node {node} for {life:?}"));
    }

    /// Checks that the nodes have only their hash, with no witness in it, and keys that `may_stay`.
    pub fn check_nothing_is_left(&self, may_stay: impl Fn(usize, &str) -> bool) {
        for (index, node) in self.network.nodes.iter().enumerate() {
            let mut node = node.borrow_mut();
            let mut left = node.keys().into_iter().chain(node.witnessed());
            if let Some(key) = left.find(|key| *key != HASH && !may_stay(index, key)) {
                broken("nothing left behind", ALL_SHARED, format!("node {index} still has {key}"));
            }
        }
    }
}

fn new_node(scene: &Scene, is_far_ahead: bool) -> Node {
    let origin = EPOCH + dice::any_scale(ms(400)) + if is_far_ahead { DAY } else { Duration::ZERO };
    let is_young = scene.twist == Twist::Young;
    let uptime = dice::up_to(ms(300)) + if is_young { Duration::ZERO } else { HOUR };
    let mut node = Node::new(Clock::new(origin, scene.drifts), uptime);
    (node.is_proxied, node.tells_info) = (percent(35), percent(75));
    node.keeps_scripts = percent(25);
    node.evicts_any_key = node.tells_info && scene.has_caches && percent(50);
    node.update_info();

    let (id, since) = (dice::id().simple(), (origin - HOUR / 2).as_millis());
    let run_id = if node.tells_info { format!("{:x}", node.run_id) } else { "-".into() };
    let fields = [
        ("stamp", format!("{id} {since} -")),
        ("origin", format!("{id} {run_id} - {since} {since} {since} 0")),
        ("state", format!("{id} {}", dice::one_of(&["new", "filled"]))),
    ];
    // A server has all its papers, or the stamp of an earlier release alone, or has never been used.
    let count = match scene.play {
        _ if is_young => 0,
        Play::Storm | Play::Race
            if scene.twist != Twist::LongLease && scene.node_timeout < ms(1000) =>
        {
            dice::one_of(&[3, 3, 3, 1, usize::from(!node.tells_info)])
        }
        _ => 3,
    };
    for (field, text) in &fields[..count] {
        node.command(&["HSET", HASH, field, text]);
    }
    if scene.twist == Twist::CountersAhead {
        let counter = (EPOCH + 30 * DAY).as_micros().to_string();
        for (_, name) in names_in(ALL_SHARED) {
            let field = scene::keys().lock(name.as_bytes()).expect("the name is good").counter;
            node.command(&["HSET", HASH, &field.to_string(), &counter]);
        }
    }
    node
}

fn was_wiped_since(network: &Network, time: Duration) -> bool {
    network.nodes.iter().any(|node| node.borrow().wiped.is_some_and(|wiped| wiped >= time))
}

fn has_extend(packed: &[u8]) -> bool {
    packed.windows(5).any(|part| part == b"\r\ne\r\n" || part == b"\r\nx\r\n")
}

/// A late extend may put a released lock on a node that the release is yet to reach, but it may not
/// give it a majority again, or come after the release has been given up. That goes for a repair's
/// copies too, which are extends.
fn run_late_extend(
    network: &Network,
    checker: &Checker,
    lease: Duration,
    node: usize,
    run: &dyn Fn() -> Value,
) -> Value {
    let keys = scene::keys();
    let holders = |node: usize, name: &str| {
        let mut node = network.nodes[node].borrow_mut();
        if node.command(&["EXISTS", name]) == Value::Int(0) {
            Vec::new()
        } else {
            node.holders(&keys, name)
        }
    };
    let before: Vec<_> =
        names_in(ALL_SHARED).map(|(bit, name)| (bit, holders(node, &name), name)).collect();
    let reply = run();
    if !reply.as_sequence().is_some_and(|replies| replies.contains(&Value::Int(2))) {
        return reply;
    }
    history::note(About::Traffic, "taken again late", format_args!("on node {node}"));
    for (bit, earlier, name) in before {
        for id in holders(node, &name).into_iter().filter(|id| !earlier.contains(id)) {
            let Some(released) = checker
                .released
                .get(&id)
                .filter(|at| !was_wiped_since(network, at.saturating_sub(lease)))
            else {
                continue;
            };
            let count = (0..network.nodes.len())
                .filter(|other| holders(*other, &name).contains(&id))
                .count();
            let has_majority = 2 * count > network.nodes.len();
            if has_majority || now() > *released + lease {
                let detail = format!(
                    "{id:.8} is back on node {node}, and on {count} in all, {:?} after its release",
                    now() - *released,
                    id = id.to_string()
                );
                broken("released stays released", 1 << bit, detail);
            }
        }
    }
    reply
}
