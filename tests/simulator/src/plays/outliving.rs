//! A job is running when the nodes forget its lock. It must go on, and a rival must stay out.

use std::rc::Rc;
use std::time::Duration;

use super::callers;
use super::forgetting::{evict, fail_over, flush, restart, step_clocks};
use crate::dice::{below, ms, one_of, percent, up_to};
use crate::executor::{Group, now, sleep};
use crate::format::target::Mode;
use crate::history::broken;
use crate::protocol::init::init;
use crate::protocol::time::join;
use crate::scene::{POOL, QUARANTINE, Twist};
use crate::user::{User, Wish};
use crate::world::World;

const JOBS: usize = 4;

pub async fn play(world: Rc<World>) {
    let new_user =
        |machine| User { process: world.start_process(machine), world: Rc::clone(&world) };
    let all: Vec<_> = (0..world.scene.nodes).collect();
    if world.scene.twist == Twist::Young {
        let user = new_user(0);
        let inited = init(&user.process.quorum, false).await;
        if let Err(error) = inited.and(callers::own_name(&user, 1, Duration::ZERO).await) {
            broken("someone wins", 1, format!("on new servers, after init: {error}"));
        }
        user.process.close().await;
    }
    for _ in 0..JOBS {
        let (names, mode) = one_of(&[
            (1, Mode::Exclusive),
            (0b11, Mode::Exclusive),
            (1, Mode::Read),
            (POOL, Mode::Permit(1)),
        ]);
        let (holder, lease) = (new_user(0), ms(one_of(&[3000, 600_000])));
        let mut wish = Wish::new(names, mode, lease, Duration::MAX);
        wish.terms.auto_renew = lease < QUARANTINE || percent(50);
        let Ok(guard) = holder.lock(wish).await else {
            return broken("someone wins", names, "a call that waits for ever failed".into());
        };
        sleep(ms(200) + up_to(ms(2000))).await;

        if mode == Mode::Read {
            // Another reader comes and goes.
            let reader = new_user(1);
            if let Ok(guard) = reader.lock(Wish::new(names, mode, lease, Duration::ZERO)).await {
                let _ = guard.release(true).await;
            }
            reader.process.close().await;
        }

        let (rival, end) = (Group::default(), now() + 2 * QUARANTINE);
        let (mut user, own_lease) = (new_user(1), ms(3000));
        let rival_mode = if mode == Mode::Read { Mode::Exclusive } else { mode };
        rival.spawn(None, async move {
            while now() < end {
                let _ = user.lock(Wish::new(names, rival_mode, own_lease, Duration::ZERO)).await;
                let _ = callers::own_name(&user, 1 << 8, Duration::ZERO).await;
                if percent(20) {
                    user.process.close().await;
                    user.process = user.world.start_process(1);
                }
                sleep(up_to(ms(400))).await;
            }
            user.process.close().await;
        });
        sleep(up_to(ms(300))).await;
        match below(5) {
            0 => all.iter().for_each(|node| flush(&world, *node)),
            1 => drop(join(all.iter().map(|node| restart(&world, *node, up_to(ms(500))))).await),
            2 => drop(join(all.iter().map(|node| fail_over(&world, *node))).await),
            3 => evict(&world, &all, ms(2000)).await,
            _ => {}
        }
        sleep(up_to(ms(1500))).await;
        step_clocks(&world, &all);
        // A job may also end before it has noticed anything.
        if percent(75) {
            rival.join().await;
        }
        let is_valid = guard.lease.valid_until(&*holder.process.host).map(drop);
        if let Err(error) = is_valid.and(guard.release(true).await) {
            broken("the job goes on", names, error.to_string());
        }
        holder.process.close().await;
        rival.join().await;
        sleep(4 * QUARANTINE).await;
    }
}
