//! A majority is always well, so every call must work: in order, at once, and with little traffic.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::callers;
use crate::dice::{self, any_scale, ms, one_of, percent, up_to};
use crate::executor::{Group, now, sleep, wake_all};
use crate::format::holder::Value;
use crate::format::target::Mode;
use crate::history::{About, broken, note};
use crate::node::{Node, State};
use crate::scene::{ALL_SHARED, SHARED, keys, names_in};
use crate::user::{Guard, User, Wish};
use crate::world::World;

const CALLS: u64 = 900;
/// After this long, whatever a node was sent during its trouble has expired or been undone.
const CONVALESCENCE: Duration = Duration::from_secs(4);

pub async fn play(world: Rc<World>) {
    let (scene, troubles) = (&world.scene, Group::default());
    let machines = callers::start(&world, turn, async |_: &User, _| {});
    // Each of these tasks troubles one node at a time, and they are a minority.
    let count = one_of(&[0, scene.minority(), scene.minority()]);
    for first in 0..count {
        let world = Rc::clone(&world);
        troubles.spawn(None, async move {
            while !world.is_ending.get() {
                trouble(
                    &world,
                    one_of(&(first..world.scene.nodes).step_by(count).collect::<Vec<_>>()),
                )
                .await;
            }
        });
    }
    while world.calls() < CALLS {
        sleep(ms(100)).await;
    }
    world.is_ending.set(true);
    machines.join().await;
    sleep(ms(200)).await;
    if count == 0 && world.kills.get() == 0 {
        world.check_nothing_is_left(|_, _| false);
    }
    troubles.join().await;
}

async fn trouble(world: &World, node: usize) {
    let length = any_scale(ms(8000));
    if percent(70) {
        world.leave_junk(node, ALL_SHARED, length);
        return sleep(length + up_to(ms(100))).await;
    }
    note(About::Fault, "freeze", format_args!("node {node} for {length:.0?}"));
    world.network.nodes[node].borrow_mut().state = State::Frozen;
    world.checker.borrow_mut().freezes.push(now());
    world.recovers_at.set(world.recovers_at.get().max(now() + length + CONVALESCENCE));
    sleep(length).await;
    world.network.nodes[node].borrow_mut().state = State::Up;
    wake_all();
    sleep(CONVALESCENCE).await;
    while has_a_stranded_key(world, node) && !world.is_ending.get() {
        sleep(CONVALESCENCE).await;
    }
}

/// A process that exits while a node is frozen leaves its keys there until they expire.
fn has_a_stranded_key(world: &World, node: usize) -> bool {
    let (scene, processes) = (&world.scene, world.processes.borrow());
    let is_alive = |value: &Value| {
        processes
            .iter()
            .flatten()
            .any(|process| value.text.ends_with(&format!(" {} host", process.number)))
    };
    let mut node = world.network.nodes[node].borrow_mut();
    names_in((1 << (SHARED.len() + scene.machines * scene.callers)) - 1)
        .any(|(_, name)| !node.values(&keys(), &name).iter().all(is_alive))
}

async fn turn(user: &User, own: u32) {
    let scene = &user.world.scene;
    let (names, mode) = callers::choose(scene, own);
    let timeout = one_of(&[
        Duration::ZERO,
        Duration::from_nanos(1),
        any_scale(ms(3000)),
        Duration::MAX,
        Duration::MAX,
        Duration::MAX,
    ]);
    if names == own {
        if let Err(error) = callers::own_name(user, own, timeout).await {
            broken(
                "someone wins",
                own,
                format!("with a majority well, a free lock failed: {error}"),
            );
        }
        return sleep(any_scale(ms(200))).await;
    }
    match user.lock(Wish::new(names, mode, scene.leases[0], timeout)).await {
        Ok(guard) => {
            let is_long = percent(4);
            let kills = user.world.kills.get();
            if is_long && names == 1 && mode == Mode::Exclusive {
                kill_a_waiter(user, &guard).await;
            }
            // Only a prompt release finds the victim's acquire still parked.
            let is_long = is_long && (user.world.kills.get() == kills || percent(50));
            sleep(if is_long { up_to(ms(4000)) } else { any_scale(ms(50)) }).await;
            if let Err(error) = guard.release(true).await {
                broken(
                    "true errors",
                    names,
                    format!("with a majority well, a release failed: {error}"),
                );
            }
        }
        Err(error) if error.is_busy() && timeout != Duration::MAX => {}
        Err(error) => {
            broken("someone wins", names, format!("with a majority well, a call failed: {error}"))
        }
    }
    sleep(any_scale(ms(200))).await;
}

/// The holder of the one name in use has another process killed, which can only be waiting or idle.
async fn kill_a_waiter(user: &User, guard: &Guard) {
    let (scene, world) = (&user.world.scene, &user.world);
    if scene.names > 1 || scene.mixes_modes || !scene.may_subscribe || scene.callers > 1 {
        return;
    }
    // The last holder's release has to arrive first, and then the news of this death.
    let news = 20 * scene.delay;
    sleep(news + any_scale(ms(200))).await;
    // A key that the victim left on one node would put that node in trouble too, for a whole lease.
    let has_our_key = |node: &RefCell<Node>| {
        node.borrow_mut().holders(&keys(), SHARED[0]).contains(&guard.lease.claim.id)
    };
    if now() < world.recovers_at.get() || !world.network.nodes.iter().all(has_our_key) {
        return;
    }
    let victim = world.processes.borrow()[dice::below(scene.machines)].clone();
    if let Some(victim) = victim.filter(|victim| {
        !Rc::ptr_eq(victim, &user.process) && world.checker.borrow().has_waited(victim, 1, news)
    }) {
        note(About::Fault, "kill", format_args!("{victim}"));
        world.kills.set(world.kills.get() + 1);
        victim.kill();
    }
    sleep(news).await;
}
