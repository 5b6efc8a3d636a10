//! Every server loses its data in turn, and between them a client repairs, or only comes and goes. A
//! long lock that nothing renews stays held, tokens that are far ahead of the clocks keep rising, and
//! a job stays done. A long lock that is released during a repair, or behind a cut, does not come back.

use std::rc::Rc;
use std::time::Duration;

use super::faults::cut;
use super::forgetting::{flush, restart};
use crate::clocks::{DAY, EPOCH};
use crate::dice::{self, ms, one_of, percent};
use crate::executor::{Group, now, sleep};
use crate::format::target::Mode;
use crate::history::broken;
use crate::jobs::Work;
use crate::node::HASH;
use crate::protocol::init::init;
use crate::protocol::once::job::Job;
use crate::scene::{ALL_SHARED, QUARANTINE, keys};
use crate::user::{User, Wish, target};
use crate::world::World;

const LONG: Duration = Duration::from_secs(600);

pub async fn play(world: Rc<World>) {
    let (scene, repairs) = (&world.scene, percent(40));
    let new_user = async || {
        let user = User { process: world.start_process(0), world: Rc::clone(&world) };
        let _ = user.process.quorum.connect().await;
        user
    };
    let attempt = async |user: &User| {
        let work =
            Work { lease: ms(3000), longest: ms(10), failures: 0, checkpoints: 0, crashes: 0 };
        let _ = user.once("job", Job::default(), Duration::ZERO, work).await;
    };
    let holder = new_user().await;
    attempt(&holder).await;
    let field = target("b").names[0].counter.to_string();
    let ahead = (EPOCH + 30 * DAY).as_micros().to_string();
    for node in &world.network.nodes {
        node.borrow_mut().command(&["HSET", HASH, &field, &ahead]);
    }
    let mut wish = Wish::new(1, one_of(&[Mode::Exclusive, Mode::Read]), LONG, Duration::ZERO);
    wish.terms.auto_renew = false;
    // The long lock has a bare majority, and its holder cannot put it back.
    let absent = dice::some_of(if repairs { 0 } else { scene.minority() }, scene.nodes);
    absent.iter().for_each(|node| world.leave_junk(*node, 1, ms(200)));
    drop(holder.lock(wish).await);
    lock_both(&holder).await;
    if repairs {
        release_during_repair(&world, &holder).await;
    } else {
        release_behind_a_cut(&world).await;
    }
    holder.process.life.is_frozen.set(true);

    let flushes = one_of(&[0, 50, 100, 100]);
    for node in dice::some_of(scene.nodes, scene.nodes) {
        if percent(flushes) {
            flush(&world, node)
        } else {
            restart(&world, node, Duration::ZERO).await
        }
        let user = new_user().await;
        if init(&user.process.quorum, false).await.is_ok() {
            broken("true errors", ALL_SHARED, "init took servers that are in use for new".into());
        }
        if repairs {
            if !user.repair().await {
                broken("repair", ALL_SHARED, "it was incomplete with every node up".into());
            }
            // It is gone before healing begins.
            user.process.kill();
        } else {
            user.process.close().await;
            sleep(QUARANTINE + ms(1000)).await;
            let user = new_user().await;
            let _ = user.lock(Wish::new(1, Mode::Exclusive, ms(3000), Duration::ZERO)).await;
            user.process.close().await;
        }
    }
    sleep(QUARANTINE + ms(1000)).await;
    let rival = new_user().await;
    attempt(&rival).await;
    lock_both(&rival).await;
    if let Err(error) = rival.lock(Wish::new(4, Mode::Exclusive, ms(3000), ms(3000))).await {
        broken("released stays released", 4, error.to_string());
    }
}

/// A long lock is released while one node is out of reach, and so stays there.
async fn release_behind_a_cut(world: &Rc<World>) {
    let user = User { process: world.start_process(1), world: Rc::clone(world) };
    let Ok(guard) = user.lock(Wish::new(4, Mode::Exclusive, LONG, Duration::ZERO)).await else {
        return;
    };
    sleep(ms(100)).await;
    world.network.change(1, 0, |link| link.request_cuts += 1);
    // The holder may have looked at the nodes meanwhile, and found that one down.
    sleep(one_of(&[Duration::ZERO, QUARANTINE])).await;
    let _ = guard.release(true).await;
    user.process.close().await;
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
    world.erase(0, "c");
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
