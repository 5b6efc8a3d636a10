//! Every server loses its data in turn. With a repair between, a long lock that nothing renews stays
//! held, and tokens that are far ahead of the clocks keep rising. A job stays done with either a
//! repair or an attempt between. A lock that is released during a repair leaves no copy.

use std::rc::Rc;
use std::time::Duration;

use super::faults::{cut, flush, restart};
use crate::clocks::{DAY, EPOCH};
use crate::dice::{self, ms, percent};
use crate::executor::{Group, now, sleep};
use crate::format::target::Mode;
use crate::history::broken;
use crate::jobs::Work;
use crate::protocol::once::job::Job;
use crate::scene::{ALL_SHARED, QUARANTINE, keys};
use crate::user::{User, Wish, target};
use crate::world::{COUNTERS, World};

const LONG: Duration = Duration::from_secs(600);

pub async fn play(world: Rc<World>) {
    let (scene, repairs) = (&world.scene, percent(60));
    world.records_are_mended.set(true);
    let new_user = async || {
        let user = User { process: world.start_process(0), world: Rc::clone(&world) };
        let _ = user.process.quorum.connect().await;
        user
    };
    let attempt = async |user: &User| {
        let work = Work { lease: ms(3000), longest: ms(10), failures: 0 };
        let _ = user.once("job", Job::default(), Duration::ZERO, work).await;
    };
    let holder = new_user().await;
    attempt(&holder).await;
    if repairs {
        let (field, ahead) =
            (target("b").names[0].counter.to_string(), (EPOCH + 30 * DAY).as_micros().to_string());
        world
            .network
            .nodes
            .iter()
            .for_each(|node| drop(node.borrow_mut().command(&["HSET", COUNTERS, &field, &ahead])));
        let mut wish = Wish::new(1, Mode::Exclusive, LONG, Duration::ZERO);
        wish.terms.auto_renew = false;
        drop(holder.lock(wish).await);
        lock_both(&holder).await;
        release_during_repair(&world, &holder).await;
    }

    for node in dice::some_of(scene.nodes, scene.nodes) {
        if percent(50) {
            flush(&world, node)
        } else {
            restart(&world, node, Duration::ZERO).await
        }
        let user = new_user().await;
        if !repairs {
            attempt(&user).await;
        } else if !user.repair().await {
            broken("repair", ALL_SHARED, "it was incomplete with every node up".into());
        }
        user.process.close().await;
        sleep(QUARANTINE + ms(1000)).await;
    }
    let rival = new_user().await;
    attempt(&rival).await;
    if repairs {
        lock_both(&rival).await;
    }
}

/// The checker objects if it gets "a", or a lower token for "b".
async fn lock_both(user: &User) {
    for name in [1, 2] {
        if let Ok(guard) =
            user.lock(Wish::new(name, Mode::Exclusive, ms(3000), Duration::ZERO)).await
        {
            let _ = guard.release(true).await;
        }
    }
}

/// The release comes just after the copy, and misses the node that has the copy.
async fn release_during_repair(world: &Rc<World>, holder: &User) {
    let Ok(guard) = holder.lock(Wish::new(4, Mode::Exclusive, LONG, Duration::ZERO)).await else {
        return;
    };
    let (repairer, has_it) = (Group::default(), |node: usize| {
        !world.network.nodes[node].borrow_mut().holders(&keys(), "c").is_empty()
    });
    let user = User { process: world.start_process(1), world: Rc::clone(world) };
    sleep(ms(100)).await;
    world.network.nodes[0].borrow_mut().command(&["DEL", "c"]);
    repairer.spawn(None, async move {
        user.repair().await;
    });
    let end = now() + ms(200);
    while !has_it(0) && now() < end {
        sleep(world.scene.delay / 50).await;
    }
    let release = async {
        let _ = guard.release(true).await;
        sleep(3 * world.scene.delay).await;
    };
    cut(world, 0..1, &[0], (1, 0), async {
        cut(world, 1..2, &[0], (0, 1), release).await;
        repairer.join().await;
        if has_it(0) {
            broken("released stays released", 4, "repair left its copy on node 0".into());
        }
    })
    .await;
}
