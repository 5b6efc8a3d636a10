//! Ambushes on a holder that has to wait.

use std::time::Duration;

use redis::Value;

use super::{BOTH_WAYS, Duel, HOLDER, RIVAL};
use crate::dice::{ms, up_to};
use crate::executor::{Group, now, sleep};
use crate::format::target::Mode;
use crate::history::broken;
use crate::node::Node;
use crate::scene::{POOL, SHARED};
use crate::user::{Guard, User, Wish};

/// By then the holder's place has expired on the rival's side, where it would keep the rival out.
const OUTLASTS_PLACES: Duration = Duration::from_secs(4);

impl Duel<'_> {
    /// The holder hears late that its parked acquire has run, and then lets its lease run out.
    pub async fn late_grant(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let Some(guard) = self.held_against(&holder, &rival).await else { return };
        let holding = self.park(holder, self.lease).await;
        sleep(self.moment / 4).await;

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
    pub async fn unheard_parking(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let timeout = self.world.scene.node_timeout;
        sleep(self.moment).await;
        let before_subscribing = now();
        self.leave_junk(self.theirs, 1, timeout);
        let Some(guard) = self.held_against(&holder, &rival).await else { return };

        let holding = self.park(holder, OUTLASTS_PLACES).await;
        self.stall(before_subscribing, 2 * timeout);
        let _ = guard.release(true).await;
        sleep(self.moment).await;
        self.job(rival, self.wish(2 * OUTLASTS_PLACES), Duration::ZERO).join().await;
        holding.join().await;
    }

    /// The holder gives back the common node's grant, and that arrives when a later round has won there.
    pub async fn late_waiters_undo(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let (busy, stall) = (ms(1200), ms(2000));
        let hold = stall + OUTLASTS_PLACES;
        self.leave_junk(self.ours, 1, busy);
        self.leave_junk(self.theirs, 1, stall);
        self.leave_junk(&[self.common], 1, self.moment);
        // No renewal takes the key again.
        let holding = self.job(holder, Wish::new(1, Mode::Exclusive, 4 * hold, stall), hold);
        sleep(self.moment + ms(2)).await;
        self.watch_common(busy, |node| node.command(&["EXISTS", SHARED[0]]) == Value::Int(1)).await;
        self.cut(HOLDER, &[self.common], (1, 0), sleep(self.moment)).await;
        self.stall(now(), stall);

        sleep(stall).await;
        self.job(rival, self.wish(hold), Duration::ZERO).join().await;
        holding.join().await;
    }

    /// The holder wins one of two permits without the common node, which the rival needs for the other.
    pub async fn stray_place(&self) {
        let (holder, rival) = (self.connected(HOLDER).await, self.connected(RIVAL).await);
        let permit = |timeout| Wish::new(POOL, Mode::Permit(2), self.lease, timeout);
        self.leave_junk(&[self.ours, self.theirs].concat(), POOL, self.moment);
        self.leave_junk(&[self.common], POOL, self.lease / 2);
        let Ok(guard) = holder.lock(permit(self.lease)).await else { return };
        sleep(self.lease / 2).await;
        guard.extend(Some(self.lease)).await;
        sleep(self.moment).await;

        let contest = async {
            match rival.lock(permit(Duration::ZERO)).await {
                Ok(guard) => drop(guard.release(true).await),
                Err(error) => broken("someone wins", POOL, format!("a permit was free: {error}")),
            }
        };
        self.cut(RIVAL, self.ours, BOTH_WAYS, contest).await;
        let _ = guard.release(true).await;
        holder.process.close().await;
        rival.process.close().await;
    }

    /// The rival's side is silent, and what is in the holder's way on the common node expires.
    pub async fn fading_obstacle(&self) {
        let holder = self.connected(HOLDER).await;
        sleep(self.moment).await;
        let life = up_to(self.world.scene.node_timeout / 2);
        self.leave_junk(&[self.common], 1, life);
        let due = now() + life + 2 * self.moment + ms(20);
        let waiting = async {
            let Ok(guard) = holder.lock(self.wish(self.lease)).await else { return };
            if now() > due && self.world.scene.may_subscribe {
                broken("prompt hand-off", 1, format!("the holder won {:?} late", now() - due));
            }
            let _ = guard.release(true).await;
        };
        self.cut(HOLDER, self.theirs, BOTH_WAYS, waiting).await;
        holder.process.close().await;
    }

    /// The rival's guard, for which the holder has waited in vain. So the holder's next wait parks at once.
    pub(super) async fn held_against(&self, holder: &User, rival: &User) -> Option<Guard> {
        let guard = rival.lock(self.wish(Duration::ZERO)).await.ok()?;
        drop(holder.lock(self.wish(self.moment)).await);
        Some(guard)
    }

    /// Has the holder wait for a lock that it will not renew, until the common node has parked its acquire.
    pub(super) async fn park(&self, holder: User, lease: Duration) -> Group {
        let mut wish = Wish::new(1, Mode::Exclusive, lease, lease);
        wish.terms.auto_renew = false;
        let holding = self.job(holder, wish, 2 * lease);
        self.watch_common(self.moment, |node| node.keys().iter().any(|key| key.contains("park:")))
            .await;
        holding
    }

    /// Returns once the common node shows a change, before any reply has told the holder, or after `limit`.
    async fn watch_common(&self, limit: Duration, has_changed: impl Fn(&mut Node) -> bool) {
        let (network, end) = (&self.world.network, now() + limit);
        while now() < end && !has_changed(&mut network.nodes[self.common].borrow_mut()) {
            sleep(network.links[HOLDER][self.common].get().delay / 2).await;
        }
    }
}
