//! Ambushes in which the common node forgets what only it could have told the rival.

use std::time::Duration;

use super::{BOTH_WAYS, BYSTANDER, Duel, HOLDER, RIVAL};
use crate::dice::{ms, percent};
use crate::executor::{sleep, wake_all};
use crate::format::target::Mode;
use crate::history::broken;
use crate::jobs::Work;
use crate::plays::forgetting::evict;
use crate::protocol::look::is_free;
use crate::protocol::once::job::Job;
use crate::scene::{QUARANTINE, SHARED};
use crate::user::{User, Wish};

/// Checks that `user` is not told that the duel's lock is free, which somebody holds.
async fn check_is_not_free(user: &User) {
    let quorum = &user.process.quorum;
    let name = quorum.settings.keys.lock(SHARED[0].as_bytes()).expect("the name is good");
    if matches!(is_free(quorum, &name).await, Ok(true)) {
        broken("true errors", 1, format!("{} was told that a held lock is free", user.process));
    }
}

impl Duel<'_> {
    /// Has the rival ask for the lock while it cannot reach the holder's side.
    async fn contest(&self, rival: User, wish: Wish) {
        let job = async { self.job(rival, wish, Duration::ZERO).join().await };
        self.cut(RIVAL, self.ours, BOTH_WAYS, job).await;
    }

    /// The holder's lease outlasts the quarantine, and it cannot put its lock back.
    pub async fn long_lease(&self) {
        let wish = |timeout| Wish::new(1, Mode::Exclusive, 3 * QUARANTINE, timeout);
        let holder = self.connected(HOLDER).await;
        self.leave_junk(self.theirs, 1, self.moment);
        let Ok(guard) = holder.lock(wish(Duration::ZERO)).await else { return };
        holder.process.life.is_frozen.set(true);
        let contest = async {
            self.wipe(self.common).await;
            let rival = self.connected(RIVAL).await;
            let look = async {
                // The junk on the rival's side would pass for a holder, so it has to expire first.
                sleep(self.moment).await;
                check_is_not_free(&rival).await;
            };
            self.cut(RIVAL, self.ours, BOTH_WAYS, look).await;
            self.contest(rival, wish(2 * QUARANTINE)).await;
        };
        self.cut(BYSTANDER, self.ours, BOTH_WAYS, contest).await;
        holder.process.life.is_frozen.set(false);
        wake_all();
        let _ = guard.release(true).await;
        holder.process.close().await;
    }

    /// The common node comes back with its stamp, from a replica or a snapshot that missed the grant.
    pub async fn stale_data(&self) {
        let (network, common) = (&self.world.network, &self.world.network.nodes[self.common]);
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let _ = super::callers::own_name(&rival, 1 << 8, Duration::ZERO).await;
        sleep(self.moment).await;
        let stale = common.borrow().server.snapshot();
        self.leave_junk(self.theirs, 1, self.moment);
        let holding = self.job(holder, self.wish(Duration::ZERO), self.lease / 2);
        sleep(self.moment + ms(1)).await;
        if common.borrow().tells_info {
            if percent(50) {
                network.kill(self.common);
                common.borrow_mut().restart(stale);
            } else {
                common.borrow_mut().promote(stale);
                if !common.borrow().is_proxied {
                    network.demote(self.common);
                }
            }
            self.world.note_loss(self.common);
            wake_all();
        }
        let rival = match percent(50) {
            true => rival,
            false => {
                rival.process.kill();
                self.connected(RIVAL).await
            }
        };
        self.contest(rival, self.wish(self.lease / 2)).await;
        holding.join().await;
    }

    /// The holder gets the lock by a parked acquire, and every node evicts it before any renewal.
    pub async fn evicted_grant(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let Some(guard) = self.held_against(&holder, &rival).await else { return };
        let holding = self.park(holder, self.lease).await;
        sleep(self.moment / 4).await;
        let _ = guard.release(true).await;
        sleep(self.moment / 2).await;
        evict(self.world, &Vec::from_iter(0..self.world.scene.nodes), self.lease / 2).await;
        self.job(rival, self.wish(Duration::ZERO), Duration::ZERO).join().await;
        holding.join().await;
    }

    /// A success is on a bare majority, and the common node loses it.
    pub async fn forgotten_success(&self, name: &str) {
        let work = Work {
            lease: self.lease,
            longest: Duration::ZERO,
            failures: 0,
            checkpoints: 0,
            crashes: 0,
        };
        let attempt = async |machine, timeout| {
            let user = self.connected(machine).await;
            let _ = user.once(name, Job::default(), timeout, work).await;
            user.process.kill();
        };
        self.cut(HOLDER, self.theirs, BOTH_WAYS, attempt(HOLDER, Duration::ZERO)).await;
        self.wipe(self.common).await;
        // The bystander would fill the common node from the holder's side.
        let apart = self.cut(RIVAL, self.ours, BOTH_WAYS, attempt(RIVAL, 2 * QUARANTINE));
        self.cut(BYSTANDER, self.ours, BOTH_WAYS, apart).await;
    }

    /// The leader's second value misses the rival's side, and the rival then hears only from that side
    /// and from the common node, which has evicted the note or lost it with its data.
    pub async fn stale_leader(&self) {
        let (leader, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let Some(guard) = leader.win_election(3 * QUARANTINE).await else { return };
        leader.proclaim(&guard, 1).await;
        sleep(self.moment).await;
        let later = async {
            leader.proclaim(&guard, 2).await;
            rival.observe().await;
            leader.process.life.is_frozen.set(true);
            if percent(50) {
                evict(self.world, &[self.common], ms(500)).await;
                let newcomer = self.connected(RIVAL).await;
                self.cut(RIVAL, self.ours, BOTH_WAYS, newcomer.observe()).await;
                newcomer.process.close().await;
            } else {
                // The rival has seen the second value, and must not go back to the first.
                self.wipe(self.common).await;
                self.cut(RIVAL, self.ours, BOTH_WAYS, async {
                    rival.observe().await;
                    sleep(self.moment).await;
                    rival.observe().await;
                })
                .await;
            }
            leader.process.life.is_frozen.set(false);
            wake_all();
        };
        self.cut(HOLDER, self.theirs, BOTH_WAYS, later).await;
        leader.resign(&guard).await;
        leader.process.close().await;
        rival.process.close().await;
    }
}
