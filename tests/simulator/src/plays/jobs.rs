//! Hosts attempt a few jobs while faults strike. The jobs fail, resume, run out of attempts and are
//! forgotten. Afterwards the clocks are wrong for a while, and then many days pass.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{callers, faults};
use crate::clocks::DAY;
use crate::dice::{any_scale, below, ms, one_of};
use crate::executor::{now, sleep};
use crate::history::{About, note};
use crate::jobs::Work;
use crate::ledger::PERIOD;
use crate::protocol::error::Error;
use crate::protocol::once::job::Job;
use crate::protocol::once::period::{Calendar, Periods, Schedule};
use crate::user::User;
use crate::world::World;

const LENGTH: Duration = Duration::from_secs(25);
const NAMES: [&str; 5] = ["once", "limited", "poisoned", "periodic", "daily"];

/// The calendar of a machine. A zone's name is its offset in ms.
#[derive(Debug)]
struct Zone(usize);

impl Calendar for Zone {
    fn lengths(&self) -> [Duration; 2] {
        [PERIOD; 2]
    }

    fn periods(&self, _: Option<&str>, recorded: Option<&str>) -> Result<Periods, Error> {
        let offset = recorded.and_then(|zone| zone.parse().ok()).unwrap_or(700 * self.0 as u64);
        let number =
            move |time: Duration| ((time + ms(offset)).as_millis() / PERIOD.as_millis()) as i64;
        Ok(Periods { zone: Some(offset.to_string()), number: Box::new(number) })
    }
}

pub async fn play(world: Rc<World>) {
    let hosts = callers::start(&world, turn, async |_, _| ());
    faults::strike(&world, || now() >= LENGTH).await;
    note(About::Fault, "calm", format_args!("every fault has ended"));
    world.is_ending.set(true);
    hosts.join().await;
    callers::sweep(&world).await;
    world.check_nothing_is_left(|_, key| key.contains(":runs:"));

    for is_ahead in [true, false] {
        note(About::Fault, "step of all", format_args!("by a day, ahead: {is_ahead}"));
        for node in &world.network.nodes {
            let origin = &mut node.borrow_mut().clock.origin;
            *origin = if is_ahead { *origin + DAY } else { *origin - DAY };
        }
        attempt_all(&world).await;
        sleep(ms(20_000)).await;
    }
    world.idle.set(40 * DAY);
    sleep(world.idle.get()).await;
    attempt_all(&world).await;
}

async fn attempt_all(world: &Rc<World>) {
    let user = User { process: world.start_process(0), world: Rc::clone(world) };
    for name in [NAMES, NAMES].concat() {
        attempt(&user, name, ms(10_000), 0).await;
    }
    user.process.close().await;
}

async fn attempt(user: &User, name: &str, timeout: Duration, failures: u32) {
    let schedule = match name {
        "periodic" => Some(Schedule::Span(PERIOD)),
        "daily" => Some(Schedule::Calendar(Arc::new(Zone(user.process.host.machine)))),
        _ => None,
    };
    let attempts = match name {
        "limited" | "daily" => Some(2),
        // This is more than a record has lines.
        "poisoned" => Some(23),
        _ => None,
    };
    let lease = user.world.scene.leases[0];
    let work = match name {
        "poisoned" => Work { lease, longest: ms(5), failures: 100, checkpoints: 1, crashes: 0 },
        _ => Work { lease, longest: lease, failures, checkpoints: 3, crashes: failures / 10 },
    };
    let _ = user.once(name, Job { schedule, attempts, ..Job::default() }, timeout, work).await;
}

async fn turn(user: &User, _: u32) {
    match (below(100), one_of(&NAMES)) {
        (0..2, _) => drop(user.repair().await),
        (2..12, name) if name != "poisoned" => user.forget(name).await,
        (_, name) => attempt(user, name, one_of(&[Duration::ZERO, ms(3000)]), 60).await,
    }
    sleep(any_scale(ms(1000))).await;
}
