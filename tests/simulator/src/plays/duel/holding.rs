//! Ambushes on a vote, or on a lock that is held.

use std::cmp::Reverse;
use std::time::Duration;

use super::{BOTH_WAYS, Duel, HOLDER, RIVAL};
use crate::dice::{ms, percent, up_to};
use crate::executor::{Group, now, sleep};
use crate::jobs::Work;
use crate::plays::forgetting::flush;
use crate::protocol::once::job::Job;
use crate::scene::{QUARANTINE, SHARED};
use crate::user::User;

impl Duel<'_> {
    /// An acquire and its undo reach the common node when the holder has come to depend on that node.
    pub async fn late_undo(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let stall = self.world.scene.node_timeout + self.moment + up_to(3 * self.lease);
        self.stall(now(), stall);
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
    pub async fn new_client(&self) {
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

    /// Between two holders, every node loses its counters. The second misses the fastest clocks.
    pub async fn lost_counters(&self) {
        self.job(self.connected(HOLDER).await, self.wish(Duration::ZERO), Duration::ZERO)
            .join()
            .await;
        (0..self.world.scene.nodes).for_each(|node| flush(self.world, node));
        self.connected(HOLDER).await.process.close().await;
        sleep(QUARANTINE + ms(1000)).await;
        let contest = async {
            self.job(self.connected(RIVAL).await, self.wish(2 * QUARANTINE), Duration::ZERO)
                .join()
                .await
        };
        let mut ahead: Vec<_> = (0..self.world.scene.nodes).collect();
        ahead.sort_by_key(|node| Reverse(self.world.network.nodes[*node].borrow().clock.read()));
        self.cut(RIVAL, &ahead[..self.ours.len()], BOTH_WAYS, contest).await;
    }

    /// The rival comes and goes during the holder's vote, because the common node has had the key and its
    /// witness deleted. Only then does the holder's acquire reach the rival's side.
    pub async fn late_counter(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let holding = self.job(holder, self.wish(Duration::ZERO), Duration::ZERO);
        let contest = async {
            sleep(self.moment / 4).await;
            self.world.erase(self.common, SHARED[0]);
            self.job(rival, self.wish(Duration::ZERO), Duration::ZERO).join().await;
        };
        let slow_reply = async {
            self.cut(HOLDER, &[self.common], (0, 1), contest).await;
            sleep(self.moment / 4).await;
        };
        self.cut(HOLDER, self.theirs, (1, 0), slow_reply).await;
        holding.join().await;
    }

    /// The holder's success misses the common node, or a majority, while the rival waits for the job.
    pub async fn late_success(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let (name, runs) = (format!("job-{}", now().as_millis()), Group::default());
        let attempt = |user: User, timeout, longest| {
            let (name, work) = (
                name.clone(),
                Work { lease: self.lease, longest, failures: 0, checkpoints: 0, crashes: 0 },
            );
            runs.spawn(None, async move {
                let _ = user.once(&name, Job::default(), timeout, work).await;
                user.process.close().await;
            });
        };
        attempt(holder, Duration::ZERO, 2 * self.lease);
        sleep(up_to(self.moment / 2)).await;
        attempt(rival, 5 * self.lease, Duration::ZERO);
        let apart = self.cut(RIVAL, self.ours, BOTH_WAYS, runs.join());
        let missed =
            if percent(50) { &[self.common][..] } else { &[&[self.common], self.theirs].concat() };
        self.cut(HOLDER, missed, (1, 0), apart).await;
    }

    /// The holder's last extend arrives when the rival has resumed the guard, and released it.
    pub async fn late_extend(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let Ok(guard) = holder.lock(self.wish(Duration::ZERO)).await else { return };
        sleep(self.moment).await;
        let passing = async {
            guard.hand_over().await;
            let Some(letter) = self.world.letters.borrow_mut().pop_back() else { return };
            if let Some(guard) = rival.resume(letter).await {
                let _ = guard.release(true).await;
            }
            sleep(up_to(if percent(50) { self.lease / 2 } else { 3 * self.lease })).await;
        };
        self.cut(HOLDER, &[self.ours, &[self.common]].concat(), (1, 0), passing).await;
        holder.process.close().await;
        rival.process.close().await;
    }

    /// A node of the rival's side forgets a grant that the rival still counts on, just as the holder
    /// turns to that node, and away from the common one, for its extend.
    pub async fn forgotten_grant(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let (mut wish, expires) = (self.wish(Duration::ZERO), now() + self.lease);
        wish.terms.auto_renew = false;
        self.leave_junk(self.theirs, 1, self.moment);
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
