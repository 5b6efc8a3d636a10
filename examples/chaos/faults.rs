//! The schedule. The seed alone chooses the faults, their victims and their lengths.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;

use crate::history::{Fault, History, NODES, Victim, WORKERS, now};
use crate::world::{self, World};
use crate::{Failure, explain};

/// How far the servers' clocks are stepped, in seconds.
const STEPS: (i64, i64) = (-2, 60);
/// Longer than any lease. Exclusion is not promised if a clock steps twice within one, or while the
/// clients' clocks disagree.
const BETWEEN_STEPS: Duration = Duration::from_secs(2);

/// The faults that are over as soon as they have struck.
const SUDDEN: [&str; 6] =
    ["restart", "script flush", "flush", "eviction", "full eviction", "clock step"];

/// Any three of these may strike at once, each at a node of its own.
const SMALL: [&str; 12] = [
    "kill",
    "restart",
    "freeze",
    "cut",
    "one-way cut",
    "delay",
    "late delivery",
    "script flush",
    "pause",
    "flush",
    "eviction",
    "full eviction",
];

struct Schedule<'a> {
    world: &'a mut World,
    dice: Rng,
    /// How many seconds the servers' clocks are ahead. It only grows, because the servers' clocks
    /// are all that keeps tokens in order when every counter is lost.
    ahead: i64,
    /// The faults that are in force.
    open: Vec<Fault>,
}

/// Goes through rounds of faults until `time` has passed or the run `is_over`.
pub fn run(
    seed: u64,
    time: Duration,
    is_over: impl Fn(&History) -> bool,
) -> Result<History, Failure> {
    let (mut world, began) = (World::start(seed, time)?, Instant::now());
    let mut schedule =
        Schedule { world: &mut world, dice: Rng::with_seed(seed), ahead: 0, open: Vec::new() };
    schedule.calm(&[])?;
    schedule.lose_keys()?;
    while began.elapsed() < time && !is_over(schedule.world.clients.history()?) {
        // Each round has every kind of fault, so that a short run has too.
        let mut kinds = SMALL;
        schedule.dice.shuffle(&mut kinds);
        for three in kinds.chunks(3) {
            let nodes = schedule.nodes();
            three.iter().zip(nodes).try_for_each(|(kind, node)| schedule.begin(kind, node))?;
            schedule.linger();
            schedule.end()?;
        }
        schedule.split()?;
        schedule.restart_all()?;
        schedule.outage()?;
        thread::sleep(Duration::from_micros(explain::AFTERMATH));
        schedule.lose_keys()?;
    }
    world.clients.finish()
}

impl Schedule<'_> {
    fn nodes(&mut self) -> [usize; NODES] {
        let mut nodes = std::array::from_fn(|node| node);
        self.dice.shuffle(&mut nodes);
        nodes
    }

    fn linger(&mut self) {
        thread::sleep(Duration::from_millis(self.dice.u64(400..2500)));
    }

    fn note(&mut self, kind: &'static str, victims: Vec<Victim>, began: u64) {
        self.open.push(Fault { kind, victims, time: began..now() });
    }

    fn begin(&mut self, kind: &'static str, node: usize) -> Result<(), Failure> {
        let count = self.dice.usize(1..=WORKERS);
        let workers = self.dice.choose_multiple(0..WORKERS, count);
        let links = workers.iter().map(|worker| &self.world.links[*worker][node]);
        let server = &self.world.servers[node];
        let began = now();
        match kind {
            "kill" => self.world.servers[node].kill()?,
            "restart" => self.world.servers[node].restart()?,
            "freeze" => server.freeze()?,
            "cut" => links.for_each(|link| link.cut()),
            "one-way cut" => links.for_each(|link| link.cut_replies()),
            "delay" => {
                links.for_each(|link| link.delay(Duration::from_millis(self.dice.u64(5..400))))
            }
            "late delivery" => links.for_each(|link| link.stall()),
            "script flush" => redis::cmd("SCRIPT").arg("FLUSH").exec(&mut self.connect(node)?)?,
            "flush" => redis::cmd("FLUSHALL").exec(&mut self.connect(node)?)?,
            "eviction" => self.evict(node, "volatile-lru")?,
            "full eviction" => self.evict(node, "allkeys-lru")?,
            _ => {
                let paused = &workers[..count.min(2)];
                paused
                    .iter()
                    .try_for_each(|worker| self.world.clients.signal(*worker, Signal::STOP))?;
                self.note(kind, paused.iter().copied().map(Victim::Worker).collect(), began);
                return Ok(());
            }
        }
        self.note(kind, vec![Victim::Node(node)], began);
        Ok(())
    }

    /// Has a server evict every key that `policy` allows. It runs these commands in one go, so no
    /// client finds it out of memory.
    fn evict(&self, node: usize, policy: &str) -> Result<(), Failure> {
        let mut commands = redis::pipe();
        for (name, value) in [("maxmemory-policy", policy), ("maxmemory", "1"), ("maxmemory", "0")]
        {
            commands.cmd("CONFIG").arg("SET").arg(name).arg(value);
        }
        Ok(commands.exec(&mut self.connect(node)?)?)
    }

    fn connect(&self, node: usize) -> Result<redis::Connection, Failure> {
        Ok(redis::Client::open(self.world.servers[node].url())?.get_connection()?)
    }

    /// Ends every fault. What the links held back is delivered now.
    fn end(&mut self) -> Result<(), Failure> {
        world::heal(&self.world.links);
        for mut fault in std::mem::take(&mut self.open) {
            for victim in &fault.victims {
                match (*victim, fault.kind) {
                    (Victim::Worker(worker), _) => {
                        self.world.clients.signal(worker, Signal::CONT)?
                    }
                    (Victim::Node(node), "kill") => self.world.servers[node].restart()?,
                    (Victim::Node(node), "freeze") => self.world.servers[node].thaw()?,
                    _ => {}
                }
            }
            if !SUDDEN.contains(&fault.kind) {
                fault.time.end = now();
            }
            self.world.clients.history()?.faults.push(fault);
        }
        Ok(())
    }

    /// Leaves two halves of the clients with one node in common, and then restarts that node.
    fn split(&mut self) -> Result<(), Failure> {
        let [bridge, sides @ ..] = self.nodes();
        let began = now();
        for (worker, links) in self.world.links.iter().enumerate() {
            sides[worker % 2 * 2..][..2].iter().for_each(|node| links[*node].cut());
        }
        self.note("split", sides.map(Victim::Node).to_vec(), began);
        // The places that each half left on the other's nodes hold everyone up for this long.
        thread::sleep(Duration::from_secs(3));
        self.linger();
        self.begin("restart", bridge)?;
        self.linger();
        self.end()
    }

    /// Restarts every node, empty.
    fn restart_all(&mut self) -> Result<(), Failure> {
        (0..NODES).try_for_each(|node| self.begin("restart", node))?;
        self.end()?;
        self.calm(&[])
    }

    /// Evicts the keys of every node, steps a majority's clocks back, and then steps all of them
    /// forward. None of this explains an error, and no other fault is at work.
    fn lose_keys(&mut self) -> Result<(), Failure> {
        self.world.set_clients_apart(false)?;
        for _ in 0..4 {
            (0..NODES).try_for_each(|node| self.begin("eviction", node))?;
            thread::sleep(BETWEEN_STEPS / 4);
        }
        let nodes = self.nodes();
        for (step, nodes) in [(STEPS.0, &nodes[..3]), (STEPS.1, &nodes[..])] {
            let began = now();
            nodes.iter().try_for_each(|node| self.world.set_clock(*node, self.ahead + step))?;
            self.note("clock step", nodes.iter().copied().map(Victim::Node).collect(), began);
            thread::sleep(BETWEEN_STEPS);
        }
        self.ahead += STEPS.1;
        self.world.set_clients_apart(true)?;
        self.end()
    }

    /// Freezes a majority, and then thaws just enough of it.
    fn outage(&mut self) -> Result<(), Failure> {
        let nodes = self.nodes();
        nodes[..3].iter().try_for_each(|node| self.begin("freeze", *node))?;
        self.linger();
        self.end()?;
        self.calm(&nodes[..2])
    }

    /// Waits, with these nodes frozen, until every lock and every client has made progress.
    fn calm(&mut self, frozen: &[usize]) -> Result<(), Failure> {
        frozen.iter().try_for_each(|node| self.begin("freeze", *node))?;
        self.world.clients.await_progress()?;
        self.end()
    }
}
