//! A holder and a rival, who share one node, meet an order of events that a storm seldom brings about.
//! The seed chooses the nodes and the timing, and the usual promises are checked.

mod forgetting;
mod holding;
mod waiting;

use std::rc::Rc;
use std::time::Duration;

use super::callers;
use super::faults::cut;
use super::forgetting::{flush, restart};
use crate::dice::{ms, percent, some_of, up_to};
use crate::executor::{Group, now, sleep};
use crate::format::target::Mode;
use crate::history::{About, note};
use crate::scene::{Ambush, QUARANTINE, SHARED};
use crate::user::{User, Wish};
use crate::world::World;

const HOLDER: usize = 0;
const RIVAL: usize = 1;
const BYSTANDER: usize = 2;
const BOTH_WAYS: (u32, u32) = (1, 1);
const LENGTH: Duration = Duration::from_secs(40);
/// How many calls the bystander makes, on a name of its own.
const CALLS: u64 = 1000;

/// The holder's side, the common node and the rival's side. Each side has a majority with the common node.
struct Duel<'a> {
    world: &'a Rc<World>,
    ours: &'a [usize],
    common: usize,
    theirs: &'a [usize],
    lease: Duration,
    /// Time enough for a call on nodes that are well.
    moment: Duration,
}

pub async fn play(world: Rc<World>, ambush: Ambush) {
    let (scene, bystander) = (&world.scene, Group::default());
    let user = User { process: world.start_process(BYSTANDER), world: Rc::clone(&world) };
    bystander.spawn(None, async move {
        while user.world.calls() < CALLS {
            let _ = callers::own_name(&user, 1 << SHARED.len(), Duration::ZERO).await;
            sleep(up_to(ms(300))).await;
        }
    });
    while now() < LENGTH {
        let order = some_of(scene.nodes, scene.nodes);
        let (ours, rest) = order.split_at(scene.nodes / 2);
        let duel = Duel {
            world: &world,
            ours,
            common: rest[0],
            theirs: &rest[1..],
            lease: scene.leases[0],
            moment: 20 * scene.delay,
        };
        note(
            About::Fault,
            "ambush",
            format_args!(
                "{ambush:?}: the holder has {ours:?}, the rival {:?}, and both {}",
                duel.theirs, duel.common
            ),
        );
        match ambush {
            Ambush::LateUndo => duel.late_undo().await,
            Ambush::OutlastingLease => duel.long_lease().await,
            Ambush::StaleData => duel.stale_data().await,
            Ambush::EvictedGrant => duel.evicted_grant().await,
            Ambush::ForgottenSuccess => {
                duel.forgotten_success(&format!("job-{}", now().as_secs())).await
            }
            Ambush::StaleLeader => duel.stale_leader().await,
            Ambush::NewClient => duel.new_client().await,
            Ambush::LostCounters => duel.lost_counters().await,
            Ambush::LateCounter => duel.late_counter().await,
            Ambush::LateSuccess => duel.late_success().await,
            Ambush::LateExtend => duel.late_extend().await,
            Ambush::LateGrant => duel.late_grant().await,
            Ambush::UnheardParking => duel.unheard_parking().await,
            Ambush::LateWaitersUndo => duel.late_waiters_undo().await,
            Ambush::StrayPlace => duel.stray_place().await,
            Ambush::FadingObstacle => duel.fading_obstacle().await,
            Ambush::ForgottenGrant => duel.forgotten_grant().await,
        }
        sleep(QUARANTINE + ms(1000)).await;
    }
    bystander.join().await;
}

impl Duel<'_> {
    async fn connected(&self, machine: usize) -> User {
        let user =
            User { process: self.world.start_process(machine), world: Rc::clone(self.world) };
        let _ = user.process.quorum.connect().await;
        user
    }

    fn wish(&self, timeout: Duration) -> Wish {
        Wish::new(1, Mode::Exclusive, self.lease, timeout)
    }

    /// Has `user` take the lock, hold it for `hold` and exit, beside whatever happens next.
    fn job(&self, user: User, wish: Wish, hold: Duration) -> Group {
        let job = Group::default();
        job.spawn(None, async move {
            if let Ok(guard) = user.lock(wish).await {
                sleep(hold).await;
                let _ = guard.release(true).await;
            }
            user.process.close().await;
        });
        job
    }

    async fn cut(
        &self,
        machine: usize,
        nodes: &[usize],
        ways: (u32, u32),
        meanwhile: impl Future<Output = ()>,
    ) {
        cut(self.world, machine..machine + 1, nodes, ways, meanwhile).await;
    }

    /// Holds back the holder's connections to the common node that were opened before `opened`.
    fn stall(&self, opened: Duration, length: Duration) {
        self.world
            .network
            .change(HOLDER, self.common, |link| link.stall = (opened, now() + length));
    }

    fn leave_junk(&self, nodes: &[usize], names: u32, life: Duration) {
        nodes.iter().for_each(|node| self.world.leave_junk(*node, names, life));
    }

    async fn wipe(&self, node: usize) {
        if percent(50) {
            flush(self.world, node)
        } else {
            restart(self.world, node, Duration::ZERO).await
        }
    }
}
