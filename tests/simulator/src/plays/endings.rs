//! Holders let go of their locks, and nothing may stay: not on the nodes, and not in the client.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::forgetting::evict;
use crate::dice::{below, ms, one_of, percent, some_of};
use crate::executor::{now, sleep, wake_all};
use crate::format::target::Mode;
use crate::history::{About, broken, note};
use crate::network::{GAVE_UP, LATEST_RUN};
use crate::node::State;
use crate::protocol::node::lane::CAPACITY;
use crate::scene::{SHARED, keys};
use crate::user::{User, Wish, target};
use crate::world::World;

const ROUNDS: usize = 60;
const HOUR: Duration = Duration::from_secs(3600);

pub async fn play(world: Rc<World>) {
    let endings = Endings { world: &world, moment: 20 * world.scene.delay };
    if percent(25) {
        endings.flood().await;
    }
    for _ in 0..ROUNDS {
        match below(6) {
            0 => endings.exit().await,
            1 => endings.slow_minority().await,
            2 => endings.leftover().await,
            3 => endings.late_extend().await,
            4 => endings.dropped_guard().await,
            _ => endings.broken_lock().await,
        }
        // The next round starts with nodes that have nothing.
        sleep(LATEST_RUN + endings.moment).await;
        (0..world.scene.nodes).for_each(|node| world.erase(node, SHARED[0]));
    }
}

struct Endings<'a> {
    world: &'a Rc<World>,
    /// Time enough for a call on nodes that are well.
    moment: Duration,
}

fn wish(timeout: Duration) -> Wish {
    Wish::new(1, Mode::Exclusive, HOUR, timeout)
}

impl Endings<'_> {
    async fn connected(&self, machine: usize) -> User {
        let user =
            User { process: self.world.start_process(machine), world: Rc::clone(self.world) };
        let _ = user.process.quorum.connect().await;
        user
    }

    async fn check_it_is_free(&self, after: &str) {
        sleep(self.moment).await;
        for (index, node) in self.world.network.nodes.iter().enumerate() {
            if !node.borrow_mut().holders(&keys(), SHARED[0]).is_empty() {
                broken("nothing left behind", 1, format!("node {index} has the key after {after}"));
            }
        }
    }

    fn set_errors(&self, nodes: &[usize], error: Option<&'static str>) {
        note(About::Fault, "errors", format_args!("nodes {nodes:?} answer with {error:?}"));
        nodes.iter().for_each(|node| self.world.network.nodes[*node].borrow_mut().error = error);
    }

    /// The process ends the moment that its release has returned.
    async fn exit(&self) {
        let user = self.connected(0).await;
        if let Ok(guard) = user.lock(wish(Duration::ZERO)).await {
            let _ = guard.release(true).await;
        }
        user.process.kill();
        self.check_it_is_free("a release and an exit").await;
    }

    /// A minority that has the keys freezes, and the releases must not each wait for it.
    async fn slow_minority(&self) {
        let (user, scene, mut guards) = (self.connected(0).await, &self.world.scene, Vec::new());
        for bit in SHARED.len()..SHARED.len() + 6 {
            guards.extend(user.lock(Wish { names: 1 << bit, ..wish(Duration::ZERO) }).await);
        }
        sleep(self.moment).await;
        let frozen = some_of(scene.minority(), scene.nodes);
        let set = |state| {
            for node in &frozen {
                self.world.network.nodes[*node].borrow_mut().state = state;
            }
            wake_all();
        };
        note(About::Fault, "freeze", format_args!("nodes {frozen:?}"));
        set(State::Frozen);
        let (began, allowed) = (now(), ms(70) + guards.len() as u32 * 4 * scene.delay);
        for guard in guards {
            let _ = guard.release(true).await;
        }
        if now() > began + allowed {
            let detail = format!("releases took {:?} with a minority frozen", now() - began);
            broken("full speed", u32::MAX, detail);
        }
        set(State::Up);
        sleep(self.moment).await;
        user.process.close().await;
    }

    /// A dead holder's key is on a minority, and a live holder's on the rest.
    async fn leftover(&self) {
        let (holder, rival) = (self.connected(0).await, self.connected(1).await);
        for node in some_of(self.world.scene.minority(), self.world.scene.nodes) {
            self.world.leave_junk(node, 1, HOUR);
        }
        let Ok(guard) = holder.lock(wish(Duration::ZERO)).await else { return };
        if let Err(error) = rival.lock(wish(one_of(&[Duration::ZERO, ms(50), ms(1500)]))).await
            && error.holder().and_then(|named| Some(named.value()?.id))
                != Some(guard.lease.claim.id)
        {
            broken("true errors", 1, format!("the error does not name the holder: {error}"));
        }
        let _ = guard.release(true).await;
        holder.process.close().await;
        rival.process.close().await;
    }

    /// Proxies give up on an extend, which their servers may run after the release.
    async fn late_extend(&self) {
        let user = self.connected(0).await;
        let Ok(guard) = user.lock(wish(Duration::ZERO)).await else { return };
        sleep(self.moment).await;
        let nodes: Vec<_> = (0..self.world.scene.nodes).collect();
        self.set_errors(&nodes, Some(GAVE_UP));
        guard.extend(None).await;
        self.set_errors(&nodes, None);
        sleep(ms(100) + self.moment).await;
        let _ = guard.release(true).await;
        user.process.close().await;
    }

    /// Work fails under a lock whose `min_hold` is only for a success.
    async fn dropped_guard(&self) {
        let (user, mut wish) = (self.connected(0).await, wish(Duration::ZERO));
        (wish.terms.min_hold, wish.terms.needs_success) = (Some(HOUR), true);
        if let Ok(guard) = user.lock(wish).await {
            guard.drop().await;
        }
        user.process.close().await;
        self.check_it_is_free("its guard was dropped").await;
    }

    /// Some nodes fail between the two halves of a forced release. If that is reported as done all
    /// the same, the holder must not be able to go on.
    async fn broken_lock(&self) {
        let (holder, breaker) = (self.connected(0).await, self.connected(1).await);
        let Ok(guard) = holder.lock(wish(Duration::ZERO)).await else { return };
        sleep(self.moment).await;
        let failing = some_of(below(self.world.scene.nodes), self.world.scene.nodes);
        breaker.force_after(1, false, || self.set_errors(&failing, Some("BUSY a script"))).await;
        self.set_errors(&failing, None);
        let all = Vec::from_iter(0..self.world.scene.nodes);
        evict(self.world, &all, ms(one_of(&[0, 2000]))).await;
        sleep(self.moment).await;
        guard.extend(None).await;
        let _ = guard.release(true).await;
        holder.process.close().await;
        breaker.process.close().await;
    }

    /// More locks than a lane has room for are released at once, or while a node fails every script.
    async fn flood(&self) {
        let (user, scene) = (self.connected(0).await, &self.world.scene);
        let (quorum, failing) = (&user.process.quorum, some_of(below(2), scene.nodes));
        let (mut held, mut claims) = (Vec::new(), Vec::new());
        self.set_errors(&failing, Some("LOADING the dataset"));
        let (count, at_once) = (3 * CAPACITY / 2, (scene.lane_capacity / 4).min(256));
        for first in (0..count).step_by(at_once) {
            let names = (first..first + at_once).map(|number| target(&format!("many-{number}")));
            let names: Vec<_> = names.collect();
            let taken = user.call(HOUR, async |caller| caller.take_each(&names).await).await;
            sleep(self.moment).await;
            for lease in taken.unwrap_or_default() {
                claims.push(Arc::downgrade(&lease.claim));
                if failing.is_empty() { held.push(lease) } else { lease.post_release(quorum, true) }
            }
            sleep(self.moment).await;
        }
        // The leases' timers end when they next look.
        wake_all();
        sleep(self.moment).await;
        let kept = claims.iter().filter(|claim| claim.strong_count() > 0).count() - held.len();
        if kept > 5 * CAPACITY / 4 {
            broken(
                "bounded memory",
                u32::MAX,
                format!("{kept} released locks are still in memory"),
            );
        }
        self.set_errors(&failing, None);
        // The lanes are still waiting for the first one's answer when the client closes.
        held.pop().inspect(|lease| lease.post_release(quorum, true));
        sleep(Duration::from_micros(1)).await;
        held.iter().for_each(|lease| lease.post_release(quorum, true));
        user.process.close().await;
        // A long lock whose release a node has failed leaves a tombstone.
        self.world.check_nothing_is_left(|_, key| !failing.is_empty() && key.contains(":ended:"));
        self.world.forget_tombstones();
    }
}
