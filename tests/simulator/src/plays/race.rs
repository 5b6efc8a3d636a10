//! Hosts try for a free lock at the top of the minute. They must not all be told that it is busy.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use crate::dice::{self, any_scale, ms, one_of, percent};
use crate::executor::{Group, sleep};
use crate::format::target::Mode;
use crate::history::{About, broken, note};
use crate::scene::POOL;
use crate::user::{User, Wish};
use crate::world::World;

const RACES: usize = 100;

pub async fn play(world: Rc<World>) {
    let scene = &world.scene;
    let dead = dice::some_of(one_of(&[0, scene.minority(), scene.minority()]), scene.nodes);
    let new_user =
        |machine| User { process: world.start_process(machine), world: Rc::clone(&world) };
    let (mut users, dies_at): (Vec<_>, _) =
        ((0..scene.machines).map(new_user).collect(), dice::below(10));
    for race in 0..RACES {
        for node in dead.iter().filter(|_| race == dies_at) {
            note(About::Fault, "kill", format_args!("node {node}"));
            world.network.kill(*node);
        }
        let (names, mode) = match one_of(&[0, 0, 1, 2]) {
            0 => (1, Mode::Exclusive),
            1 => (0b11, Mode::Exclusive),
            _ => (POOL, Mode::Permit(scene.permits)),
        };
        let (racers, guards, spread) =
            (Group::default(), Rc::new(RefCell::new(Vec::new())), any_scale(4 * scene.delay));
        for user in users.clone() {
            let (guards, timeout) =
                (Rc::clone(&guards), one_of(&[Duration::ZERO, Duration::ZERO, any_scale(ms(5))]));
            racers.spawn(None, async move {
                sleep(dice::up_to(spread)).await;
                match user.lock(Wish::new(names, mode, ms(30_000), timeout)).await {
                    Ok(guard) => guards.borrow_mut().push(guard),
                    Err(error) if error.is_busy() => {}
                    Err(error) => broken(
                        "someone wins",
                        names,
                        format!("with a majority well, a call failed: {error}"),
                    ),
                }
            });
        }
        racers.join().await;
        if guards.borrow().is_empty() {
            broken(
                "someone wins",
                names,
                format!("all {} hosts were told that a free lock is busy", users.len()),
            );
        }
        for guard in guards.take() {
            let _ = guard.release(true).await;
        }
        for (machine, user) in users.iter_mut().enumerate() {
            if scene.turns != usize::MAX && percent(50) {
                user.process.close().await;
                *user = new_user(machine);
            }
        }
        sleep(ms(1000)).await;
    }
}
