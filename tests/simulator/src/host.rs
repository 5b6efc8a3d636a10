//! The protocol's host in a simulated process.

use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};
use std::task::Waker;
use std::time::Duration;

use uuid::Uuid;

use crate::clocks::Clock;
use crate::format::fault::Fault;
use crate::history::{self, About};
use crate::moment::Moment;
use crate::protocol::host::{self, Event};
use crate::protocol::time::Time;
use crate::protocol::vote::request::Message;
use crate::sync::lock;
use crate::{dice, executor};

pub struct Host {
    pub machine: usize,
    pub may_subscribe: bool,
    monotonic: Clock,
    wall: Clock,
    /// How many messages a lane's queue takes.
    capacity: usize,
    lanes: Vec<Mutex<(VecDeque<Message>, Option<Waker>)>>,
    closed_at: OnceLock<Duration>,
    /// How many ids each task has drawn, which is how many rounds it has begun.
    rounds: Mutex<Vec<u32>>,
}

impl Host {
    pub fn new(
        machine: usize,
        nodes: usize,
        [monotonic, wall]: [Clock; 2],
        capacity: usize,
        may_subscribe: bool,
    ) -> Host {
        let lanes = (0..nodes).map(|_| Mutex::default()).collect();
        Host {
            machine,
            may_subscribe,
            monotonic,
            wall,
            capacity,
            lanes,
            closed_at: OnceLock::new(),
            rounds: Mutex::default(),
        }
    }

    /// The true time at which our clock reaches `moment`.
    pub fn when(&self, moment: Moment) -> Duration {
        self.monotonic.when(moment.since(Moment::ORIGIN))
    }

    /// What our clock will say at the true time `at`, but for its drift.
    pub fn moment(&self, at: Duration) -> Moment {
        self.now() + at.saturating_sub(executor::now())
    }

    /// The next message for a lane. If there is none, the next wakes `waker`.
    pub fn take(&self, node: usize, waker: Option<&Waker>) -> Option<Message> {
        let mut lane = lock(&self.lanes[node]);
        let message = lane.0.pop_front();
        lane.1 = waker.filter(|_| message.is_none()).cloned();
        message
    }

    pub fn close(&self) {
        self.closed_at.get_or_init(executor::now);
    }

    pub fn closed_at(&self) -> Option<Duration> {
        self.closed_at.get().copied()
    }

    /// How many rounds the present task has begun since it last asked.
    pub fn take_rounds(&self) -> u32 {
        lock(&self.rounds).get_mut(executor::current_task()).map_or(0, std::mem::take)
    }
}

impl Time for Host {
    fn now(&self) -> Moment {
        Moment::ORIGIN + self.monotonic.read()
    }

    fn wake_at(&self, at: Moment) {
        executor::wake_at(self.when(at));
    }
}

impl host::Host for Host {
    fn wall(&self) -> Duration {
        self.wall.read()
    }

    fn new_id(&self) -> Uuid {
        let (mut rounds, task) = (lock(&self.rounds), executor::current_task());
        let length = rounds.len().max(task + 1);
        rounds.resize(length, 0);
        rounds[task] += 1;
        dice::id()
    }

    fn post(&self, node: usize, message: Message) -> Result<(), Fault> {
        let mut lane = lock(&self.lanes[node]);
        if lane.0.len() >= self.capacity {
            history::note(
                About::Traffic,
                "full lane",
                format_args!("machine {}, node {node}", self.machine),
            );
            return Err(Fault::overloaded());
        }
        lane.0.push_back(message);
        lane.1.take().into_iter().for_each(Waker::wake);
        Ok(())
    }

    fn report(&self, event: Event<'_>) {
        match event {
            Event::NodeDown(error) => history::note(
                About::Traffic,
                "node down",
                format_args!("machine {}, node {error}", self.machine),
            ),
            Event::LookAtLeases => executor::wake_all(),
            Event::Log(_, text) => history::trace(
                About::Traffic,
                format_args!("machine {} logs: {text}", self.machine),
            ),
            _ => {}
        }
    }
}
