//! Callers do everything that the library offers while faults strike. Then the faults end, and all must get their turn.

use std::rc::Rc;
use std::time::Duration;

use super::{callers, faults};
use crate::dice::{self, any_scale, ms, one_of, percent};
use crate::executor::{now, sleep};
use crate::history::{About, broken, note};
use crate::jobs::Work;
use crate::protocol::once::job::Job;
use crate::retry::Fixed;
use crate::scene::{ALL_SHARED, QUARANTINE, Twist};
use crate::user::{Guard, User, Wish};
use crate::world::World;

const CALLS: u64 = 1300;
/// Clocks drift apart by less than a second in this time, which keeps them within the quarantine.
const LONGEST: Duration = Duration::from_secs(90);
/// How soon after the faults each caller must win: a quarantine, and then a lease for each waiter.
const RECOVERY: Duration = Duration::from_secs(30);

pub async fn play(world: Rc<World>) {
    let machines = callers::start(&world, turn, last_turn);
    faults::strike(&world, || world.calls() >= CALLS || now() >= LONGEST).await;
    note(About::Fault, "calm", format_args!("every fault has ended"));
    world.is_ending.set(true);
    machines.join().await;
    callers::sweep(&world).await;
    world.check_nothing_is_left(|_, _| false);
}

async fn turn(user: &User, own: u32) {
    let scene = &user.world.scene;
    let letter = user.world.letters.borrow_mut().pop_front();
    let (names, mode) = callers::choose(scene, own);
    let guard = match letter {
        Some(letter) => user.resume(letter).await,
        None if scene.has_extras && percent(25) => return extra(user).await,
        None if names == own && percent(80) => {
            callers::own_name(user, own, Duration::ZERO).await.ok().and(None)
        }
        None if names & ALL_SHARED != 0 && percent(2) => {
            user.force(names, percent(50)).await.and(None)
        }
        None => {
            let timeout = one_of(&[
                Duration::ZERO,
                Duration::ZERO,
                any_scale(ms(3000)),
                any_scale(ms(10_000)),
            ]);
            let mut wish = Wish::new(names, mode, one_of(&scene.leases), timeout);
            let terms = &mut wish.terms;
            (terms.auto_renew, terms.release_when_lost) = (percent(85), percent(80));
            terms.min_hold = percent(8).then(|| any_scale(terms.lease));
            terms.max_hold = percent(4).then(|| ms(1) + any_scale(3 * terms.lease));
            wish.policy =
                percent(10).then(|| Fixed::new(dice::below(4) as u32, any_scale(ms(500))));
            if percent(5) {
                wish.cancel_at = now() + any_scale(ms(1000));
            }
            user.lock(wish).await.ok()
        }
    };
    match guard {
        Some(guard) => hold(user, guard, names & ALL_SHARED != 0).await,
        None => sleep(dice::up_to(ms(200))).await,
    }
    sleep(any_scale(ms(1000))).await;
}

/// A job whose name changes every few seconds, a turn in the election, or a repair.
async fn extra(user: &User) {
    let lease = one_of(&user.world.scene.leases);
    match dice::below(100) {
        0..40 => {
            let (name, job) = (
                format!("job-{}", now().as_secs() / 3),
                Job { keep: Some(2 * QUARANTINE), ..Job::default() },
            );
            let work = Work { lease, longest: 2 * lease, failures: 40, checkpoints: 0, crashes: 0 };
            let _ = user.once(&name, job, one_of(&[Duration::ZERO, ms(3000)]), work).await;
        }
        40..55 => user.campaign(lease).await,
        55..97 => user.observe().await,
        _ => drop(user.repair().await),
    }
    sleep(any_scale(ms(1000))).await;
}

async fn hold(user: &User, mut guard: Guard, is_shared: bool) {
    let scene = &user.world.scene;
    let lease = one_of(&scene.leases);
    let end = now()
        + if is_shared && percent(12) {
            dice::up_to(ms(3000).min(6 * lease))
        } else {
            any_scale(ms(100))
        };
    if percent(15) {
        sleep(dice::up_to(end - now())).await;
        let may_extend = scene.twist != Twist::LongLease && percent(50);
        guard.extend(may_extend.then(|| dice::up_to(lease * 5 / 4))).await;
    }
    if is_shared && scene.mixes_modes && percent(10) {
        guard.downgrade().await;
    }
    guard.lease.wait_lost(&*user.process.host, user.process.host.moment(end)).await;
    if is_shared && percent(12) {
        guard.hand_over().await;
    } else if percent(10) {
        guard.drop().await;
    } else {
        let _ = guard.release(percent(80)).await;
    }
}

async fn last_turn(user: &User, own: u32) {
    let (scene, deadline) = (&user.world.scene, now() + RECOVERY);
    let (names, mode) = callers::choose(scene, own);
    while now() < deadline {
        if let Ok(guard) =
            user.lock(Wish::new(names, mode, scene.longest_lease(), deadline - now())).await
        {
            return drop(guard.release(true).await);
        }
    }
    broken("progress", names, format!("{} won nothing in {RECOVERY:?} of calm", user.process));
}
