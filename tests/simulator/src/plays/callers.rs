//! The callers of a storm or a steady scene, and the processes that they live in.

use std::rc::Rc;
use std::time::Duration;

use super::forgetting::LONGEST_STEP_BACK;
use crate::dice::{self, one_of, percent};
use crate::executor::{Group, sleep};
use crate::format::target::Mode;
use crate::protocol::error::Error;
use crate::scene::{POOL, QUARANTINE, SHARED, Scene};
use crate::user::{User, Wish};
use crate::world::World;

/// The names and the mode of a call by the caller whose own name is `own`.
pub fn choose(scene: &Scene, own: u32) -> (u32, Mode) {
    let name = || 1 << dice::below(scene.names);
    match dice::below(100) {
        _ if percent(scene.own_names) => (own, Mode::Exclusive),
        _ if !scene.mixes_modes => (name(), Mode::Exclusive),
        0..25 => (name(), Mode::Read),
        25..55 => (POOL, Mode::Permit(scene.permits)),
        55..70 => (name() | name() | one_of(&[0, 0, 0, POOL]), Mode::Exclusive),
        _ => (name(), Mode::Exclusive),
    }
}

/// Starts each machine's processes, one after another, until the world is ending. Their callers take
/// `turn` again and again, and then the last process's take `last_turn`. Both are given the caller's own name.
pub fn start(
    world: &Rc<World>,
    turn: impl AsyncFn(&User, u32) + Copy + 'static,
    last_turn: impl AsyncFn(&User, u32) + Copy + 'static,
) -> Group {
    let machines = Group::default();
    for machine in 0..world.scene.machines {
        let world = Rc::clone(world);
        machines.spawn(None, async move {
            let mut user = User { process: world.start_process(machine), world };
            while !user.world.is_ending.get() {
                let turns = dice::below(user.world.scene.turns.min(1 << 30)) + 1;
                let take_turns = async move |user: &User, own| {
                    for _ in (0..turns).take_while(|_| !user.world.is_ending.get()) {
                        turn(user, own).await;
                    }
                };
                run_callers(&user, take_turns).await;
                if user.process.life.is_killed.get() || !user.world.is_ending.get() {
                    user.process.close().await;
                    sleep(dice::any_scale(Duration::from_millis(100))).await;
                    user.process = user.world.start_process(machine);
                }
            }
            run_callers(&user, last_turn).await;
            user.process.close().await;
        });
    }
    machines
}

/// Makes the nodes' list known to them. That waits for every node, so it comes before any is in trouble.
pub async fn first_use(world: &Rc<World>) {
    let user = User { process: world.start_process(0), world: Rc::clone(world) };
    let _ = own_name(&user, 1 << 29, Duration::ZERO).await;
    user.process.close().await;
}

/// Waits until every lock and record that is left has expired, while another lock is now and then in
/// use. That sweeps the witnesses of the dead.
pub async fn sweep(world: &Rc<World>) {
    // A wrong clock costs each witness one more lease, and a clock that was set back as much as that.
    for _ in 0..4 {
        sleep(2 * QUARANTINE + LONGEST_STEP_BACK).await;
        let user = User { process: world.start_process(0), world: Rc::clone(world) };
        let wish = Wish::new(1 << 29, Mode::Exclusive, QUARANTINE / 10, Duration::MAX);
        if let Ok(guard) = user.lock(wish).await {
            sleep(20 * world.scene.delay).await;
            let _ = guard.release(true).await;
        }
        user.process.close().await;
    }
}

/// Takes the caller's own name a few times in a row, as a batch job does. Returns the first error.
pub async fn own_name(user: &User, own: u32, timeout: Duration) -> Result<(), Error> {
    for _ in 0..one_of(&[1, 2, 4, 8]) {
        let wish = Wish::new(own, Mode::Exclusive, one_of(&user.world.scene.leases), timeout);
        let guard = user.lock(wish).await?;
        if percent(30) { guard.drop().await } else { guard.release(true).await? }
    }
    Ok(())
}

async fn run_callers(user: &User, work: impl AsyncFn(&User, u32) + Copy + 'static) {
    let (callers, count) = (Group::default(), user.world.scene.callers);
    for caller in 0..count {
        let (user, own) =
            (user.clone(), 1 << (SHARED.len() + user.process.host.machine * count + caller));
        callers.spawn(Some(&Rc::clone(&user.process.life)), async move { work(&user, own).await });
    }
    callers.join().await;
}
