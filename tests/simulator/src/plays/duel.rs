//! A holder and a rival, who share one node, meet an order of events that a storm seldom brings about.
//! The seed chooses the nodes and the timing, and the usual promises are checked.

use std::cmp::Reverse;
use std::rc::Rc;
use std::time::Duration;

use super::callers;
use super::faults::{cut, flush, restart};
use crate::dice::{ms, percent, some_of, up_to};
use crate::executor::{Group, now, sleep};
use crate::format::target::Mode;
use crate::history::{About, note};
use crate::jobs::Work;
use crate::protocol::once::job::Job;
use crate::scene::{Ambush, QUARANTINE, SHARED};
use crate::user::{Guard, User, Wish};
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
            Ambush::NewClient => duel.new_client().await,
            Ambush::RollingRestart => duel.rolling_restart().await,
            Ambush::LateCounter => duel.late_counter().await,
            Ambush::LateSuccess => duel.late_success().await,
            Ambush::LateExtend => duel.late_extend().await,
            Ambush::LateGrant => duel.late_grant().await,
            Ambush::UnheardParking => duel.unheard_parking().await,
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

    /// The rival's guard, for which the holder has waited in vain. So the holder's next wait parks at once.
    async fn held_against(&self, holder: &User, rival: &User) -> Option<Guard> {
        let guard = rival.lock(self.wish(Duration::ZERO)).await.ok()?;
        drop(holder.lock(self.wish(self.moment)).await);
        Some(guard)
    }

    /// Has the holder wait for a lock that it will not renew.
    async fn park(&self, holder: User) -> Group {
        let mut wish = self.wish(self.lease);
        wish.terms.auto_renew = false;
        let holding = self.job(holder, wish, 2 * self.lease);
        sleep(self.moment / 4).await;
        holding
    }

    async fn wipe(&self, node: usize) {
        if percent(50) {
            flush(self.world, node)
        } else {
            restart(self.world, node, Duration::ZERO).await
        }
    }

    /// An acquire and its undo reach the common node when the holder has come to depend on that node.
    async fn late_undo(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let stall = self.world.scene.node_timeout + self.moment + up_to(3 * self.lease);
        self.world.network.change(HOLDER, self.common, |link| link.stall = (now(), now() + stall));
        let holding = self.job(holder, self.wish(ms(20_000)), stall + self.lease);
        sleep(if percent(50) { Duration::ZERO } else { self.moment }).await;
        let contest = async {
            sleep(stall + self.moment / 4).await;
            self.job(rival, self.wish(self.lease), Duration::ZERO).join().await;
        };
        self.cut(HOLDER, self.theirs, BOTH_WAYS, contest).await;
        holding.join().await;
    }

    /// The common node loses its data before the rival has ever seen it.
    async fn new_client(&self) {
        let contest = async {
            let holding =
                self.job(self.connected(HOLDER).await, self.wish(Duration::ZERO), self.lease);
            sleep(self.moment).await;
            self.wipe(self.common).await;
            self.job(self.connected(RIVAL).await, self.wish(self.lease), Duration::ZERO)
                .join()
                .await;
            holding.join().await;
        };
        self.cut(HOLDER, self.theirs, BOTH_WAYS, self.cut(RIVAL, self.ours, BOTH_WAYS, contest))
            .await;
    }

    /// Between two holders, every node loses its counters in turn. The second misses the fastest clocks.
    async fn rolling_restart(&self) {
        self.job(self.connected(HOLDER).await, self.wish(Duration::ZERO), Duration::ZERO)
            .join()
            .await;
        for node in some_of(self.world.scene.nodes, self.world.scene.nodes) {
            self.wipe(node).await;
            self.connected(HOLDER).await.process.close().await;
            sleep(QUARANTINE + ms(1000)).await;
        }
        let contest = async {
            self.job(self.connected(RIVAL).await, self.wish(self.lease), Duration::ZERO)
                .join()
                .await
        };
        let mut ahead: Vec<_> = (0..self.world.scene.nodes).collect();
        ahead.sort_by_key(|node| Reverse(self.world.network.nodes[*node].borrow().clock.read()));
        self.cut(RIVAL, &ahead[..self.ours.len()], BOTH_WAYS, contest).await;
    }

    /// The rival comes and goes during the holder's vote, because the common node has evicted the
    /// key. Only then does the holder's acquire reach the rival's side.
    async fn late_counter(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let holding = self.job(holder, self.wish(Duration::ZERO), Duration::ZERO);
        let contest = async {
            sleep(self.moment / 4).await;
            self.world.network.nodes[self.common].borrow_mut().command(&["DEL", SHARED[0]]);
            self.job(rival, self.wish(Duration::ZERO), Duration::ZERO).join().await;
        };
        let slow_reply = async {
            self.cut(HOLDER, &[self.common], (0, 1), contest).await;
            sleep(self.moment / 4).await;
        };
        self.cut(HOLDER, self.theirs, (1, 0), slow_reply).await;
        holding.join().await;
    }

    /// The holder's success misses the common node, while the rival waits for the job.
    async fn late_success(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let (name, runs) = (format!("job-{}", now().as_millis()), Group::default());
        let attempt = |user: User, timeout, longest| {
            let (name, work) = (name.clone(), Work { lease: self.lease, longest, failures: 0 });
            runs.spawn(None, async move {
                let _ = user.once(&name, Job::default(), timeout, work).await;
                user.process.close().await;
            });
        };
        attempt(holder, Duration::ZERO, 2 * self.lease);
        sleep(up_to(self.moment / 2)).await;
        attempt(rival, 5 * self.lease, Duration::ZERO);
        let apart = self.cut(RIVAL, self.ours, BOTH_WAYS, runs.join());
        self.cut(HOLDER, &[self.common], (1, 0), apart).await;
    }

    /// The holder's last extend arrives when the rival has resumed the guard, and released it.
    async fn late_extend(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let Ok(guard) = holder.lock(self.wish(Duration::ZERO)).await else { return };
        sleep(self.moment).await;
        let passing = async {
            guard.hand_over().await;
            let Some(letter) = self.world.letters.borrow_mut().pop_back() else { return };
            if let Some(guard) = rival.resume(letter).await {
                let _ = guard.release(true).await;
            }
            sleep(up_to(self.lease / 2)).await;
        };
        self.cut(HOLDER, &[self.ours, &[self.common]].concat(), (1, 0), passing).await;
        holder.process.close().await;
        rival.process.close().await;
    }

    /// The holder hears late that its parked acquire has run, and then lets its lease run out.
    async fn late_grant(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let Some(guard) = self.held_against(&holder, &rival).await else { return };
        let holding = self.park(holder).await;

        let slow_news = async {
            let _ = guard.release(true).await;
            sleep(up_to(self.lease / 16)).await;
        };
        self.cut(HOLDER, &[self.ours, &[self.common], self.theirs].concat(), (0, 1), slow_news)
            .await;
        self.job(rival, self.wish(3 * self.lease), Duration::ZERO).join().await;
        holding.join().await;
    }

    /// The common node publishes a parked acquire's grant, and its reply to that acquire never comes.
    async fn unheard_parking(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let (network, timeout) = (&self.world.network, self.world.scene.node_timeout);
        sleep(self.moment).await;
        let before_subscribing = now();
        self.theirs.iter().for_each(|node| self.world.leave_junk(*node, 1, timeout));
        let Some(guard) = self.held_against(&holder, &rival).await else { return };

        network.change(HOLDER, self.common, |link| link.reply_cuts += 1);
        let holding = self.park(holder).await;
        network.change(HOLDER, self.common, |link| {
            link.reply_cuts -= 1;
            link.stall = (before_subscribing, now() + 2 * timeout);
        });
        let _ = guard.release(true).await;
        self.job(rival, self.wish(3 * self.lease), Duration::ZERO).join().await;
        holding.join().await;
    }

    /// A node of the rival's side forgets a grant that the rival still counts on, just as the holder
    /// turns to that node, and away from the common one, for its extend.
    async fn forgotten_grant(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let (mut wish, expires) = (self.wish(Duration::ZERO), now() + self.lease);
        wish.terms.auto_renew = false;
        self.theirs.iter().for_each(|node| self.world.leave_junk(*node, 1, self.moment));
        let Ok(guard) = holder.lock(wish).await else { return };
        sleep(self.lease - self.world.scene.node_timeout / 2).await;

        let contest = self.job(rival, self.wish(Duration::ZERO), Duration::ZERO);
        let turn = async {
            sleep(self.moment / 4).await;
            flush(self.world, self.theirs[0]);
            guard.extend(Some(self.lease)).await;
            sleep((expires + self.moment / 2).saturating_sub(now())).await;
        };
        let slow_request = async {
            self.cut(RIVAL, &[self.common], (1, 0), turn).await;
            contest.join().await;
        };
        let apart = self.cut(RIVAL, self.ours, BOTH_WAYS, slow_request);
        self.cut(HOLDER, &[self.common], BOTH_WAYS, apart).await;
        let _ = guard.release(true).await;
        holder.process.close().await;
    }
}
