//! The schedule. The seed alone chooses the faults, their victims and their lengths.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;

use crate::history::{Fault, History, NODES, SECOND, Victim, WORKERS, now};
use crate::world::{self, World};
use crate::{Failure, check, explain, worker};

/// How long each lock and each client get to make progress once a majority is back.
const RECOVERY: u64 = 15 * SECOND;
/// How long the clients work with no fault that could explain an error.
const QUIET: Duration = Duration::from_secs(3);

/// Any three of these may strike at once, each at a node of its own.
const SMALL: [&str; 9] = [
    "kill",
    "restart",
    "freeze",
    "cut",
    "one-way cut",
    "delay",
    "late delivery",
    "script flush",
    "pause",
];

struct Schedule<'a> {
    world: &'a mut World,
    dice: Rng,
    /// When servers have started, oldest first.
    starts: Vec<Instant>,
    /// The faults that are in force.
    open: Vec<Fault>,
}

/// Goes through rounds of faults until `time` has passed or the run `is_over`.
pub fn strike(
    world: &mut World,
    seed: u64,
    time: Duration,
    is_over: impl Fn(&History) -> bool,
) -> Result<(), Failure> {
    let began = Instant::now();
    let mut schedule = Schedule {
        world,
        dice: Rng::with_seed(seed),
        starts: vec![began; NODES],
        open: Vec::new(),
    };
    schedule.calm(&[])?;
    thread::sleep(QUIET);
    while began.elapsed() < time && !is_over(schedule.world.history()?) {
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
        schedule.outage()?;
        thread::sleep(Duration::from_micros(explain::AFTERMATH) + QUIET);
    }
    Ok(())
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
        let mut began = now();
        match kind {
            "kill" => self.world.servers[node].kill()?,
            "restart" => began = self.restart(node)?,
            "freeze" => server.freeze()?,
            "cut" => links.for_each(|link| link.cut()),
            "one-way cut" => links.for_each(|link| link.cut_replies()),
            "delay" => {
                links.for_each(|link| link.delay(Duration::from_millis(self.dice.u64(5..400))))
            }
            "late delivery" => links.for_each(|link| link.stall()),
            "script flush" => {
                let mut connection = redis::Client::open(server.url())?.get_connection()?;
                redis::cmd("SCRIPT").arg("FLUSH").exec(&mut connection)?;
            }
            _ => {
                let paused = &workers[..count.min(2)];
                paused.iter().try_for_each(|worker| self.world.signal(*worker, Signal::STOP))?;
                self.note(kind, paused.iter().copied().map(Victim::Worker).collect(), began);
                return Ok(());
            }
        }
        self.note(kind, vec![Victim::Node(node)], began);
        Ok(())
    }

    /// Exclusion is promised only while a minority restarts within a quarantine, so a third waits.
    /// Servers that start within 2 s of each other pass for having started together.
    /// Returns when the restart began.
    fn restart(&mut self, node: usize) -> Result<u64, Failure> {
        let apart = worker::QUARANTINE + Duration::from_secs(3);
        thread::sleep(apart.saturating_sub(self.starts[self.starts.len() - 2].elapsed()));
        let began = now();
        self.world.servers[node].restart()?;
        self.starts.push(Instant::now());
        Ok(began)
    }

    /// Ends every fault. What the links held back is delivered now.
    fn end(&mut self) -> Result<(), Failure> {
        world::heal(&self.world.links);
        for mut fault in std::mem::take(&mut self.open) {
            for victim in &fault.victims {
                match (*victim, fault.kind) {
                    (Victim::Worker(worker), _) => self.world.signal(worker, Signal::CONT)?,
                    (Victim::Node(node), "kill") => _ = self.restart(node)?,
                    (Victim::Node(node), "freeze") => self.world.servers[node].thaw()?,
                    _ => {}
                }
            }
            if !matches!(fault.kind, "restart" | "script flush") {
                fault.time.end = now();
            }
            self.world.history()?.faults.push(fault);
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
        let (began, known) = (now(), self.world.history()?.holds.len());
        while now() < began + RECOVERY
            && check::recovery(&self.world.history()?.holds[known..], &(began..now())).is_err()
        {
            thread::sleep(Duration::from_millis(50));
        }
        self.world.history()?.calms.push(began..now());
        self.end()
    }
}
