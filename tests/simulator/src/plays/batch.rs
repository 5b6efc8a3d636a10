//! Workers share a list while faults strike, and each starts again when it dies. In the end every item is done.

use std::rc::Rc;
use std::time::Duration;

use super::{callers, faults};
use crate::dice::{ms, one_of};
use crate::executor::{now, sleep};
use crate::history::{About, broken, note};
use crate::jobs::Work;
use crate::protocol::error::Error;
use crate::protocol::once::job::Job;
use crate::scene::JOBS;
use crate::user::User;
use crate::world::World;

const ITEMS: usize = 40;
/// How long the faults strike. The workers get a new list each `SHIFT`.
const LENGTH: Duration = Duration::from_secs(20);
const SHIFT: u64 = 4;

pub async fn play(world: Rc<World>) {
    let workers = callers::start(&world, turn, last_turn);
    faults::strike(&world, || now() >= LENGTH).await;
    note(About::Fault, "calm", format_args!("every fault has ended"));
    world.is_ending.set(true);
    workers.join().await;
    callers::sweep(&world).await;
    if let Some(name) = list(0).iter().find(|name| !world.jobs.borrow().is_done(name)) {
        broken("no job is missed", JOBS, format!("{name} is not done"));
    }
    world.check_nothing_is_left(|_, key| key.contains(":runs:"));
}

fn list(shift: u64) -> Vec<String> {
    (0..ITEMS).map(|item| format!("item-{shift}-{item}")).collect()
}

async fn work(user: &User, shift: u64, failures: u32) -> Result<(), Error> {
    let work = Work {
        lease: user.world.scene.leases[0],
        longest: ms(one_of(&[1, 100, 1000])),
        failures,
        checkpoints: 0,
        crashes: 0,
    };
    user.once_each(&list(shift), Job::default(), one_of(&[1, 1, 8]), work).await
}

async fn turn(user: &User, _: u32) {
    let _ = work(user, now().as_secs() / SHIFT, 10).await;
    sleep(ms(1000)).await;
}

/// The nodes may still be connecting or healing, so it takes a few tries.
async fn last_turn(user: &User, _: u32) {
    for _ in 0..20 {
        if work(user, 0, 0).await.is_ok() {
            return;
        }
        sleep(ms(500)).await;
    }
    broken("progress", JOBS, format!("{} never got through the list", user.process));
}
