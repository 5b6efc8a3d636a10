//! The faults by which a node forgets: one key, or everything. Each keeps to what the manual promises.

use std::time::Duration;

use crate::clocks::DAY;
use crate::dice::{self, any_scale, below, ms, one_of, percent, up_to};
use crate::executor::{now, sleep, wake_all};
use crate::history::{About, note};
use crate::node::{HASH, State};
use crate::protocol::settings::RestartPolicy;
use crate::scene::{QUARANTINE, Twist};
use crate::server::Snapshot;
use crate::world::World;

/// The furthest that a clock is set back. A dead holder's key lasts that much longer.
pub const LONGEST_STEP_BACK: Duration = Duration::from_secs(6);
/// No lock or record of a storm lasts this long without a renewal, so no clock steps twice in one lease.
const BETWEEN_STEPS: Duration = Duration::from_secs(18);

/// Whether the scene lets nodes lose their data.
fn may_lose_data(world: &World) -> bool {
    world.scene.policy != RestartPolicy::Off && world.scene.twist != Twist::CountersAhead
}

/// Any number of nodes may lose their data, unless leases outlast the quarantine. Then one node of
/// every majority must be left that remembers them.
fn may_forget(world: &World, node: usize) -> bool {
    let nodes = &world.network.nodes;
    let has_forgotten = |other: &usize| {
        let mut other = nodes[*other].borrow_mut();
        other.state == State::Dead || !other.is_filled()
    };
    let others = (0..nodes.len()).filter(|other| *other != node);
    nodes[node].borrow().state != State::Dead
        && (world.scene.twist != Twist::LongLease
            || others.filter(has_forgotten).count() < nodes.len() / 2)
}

pub fn flush(world: &World, index: usize) {
    if may_lose_data(world) && may_forget(world, index) {
        note(About::Fault, "flush", format_args!("node {index}"));
        let mut node = world.network.nodes[index].borrow_mut();
        node.command(&["FLUSHALL"]);
        node.flushes += 1;
        drop(node);
        world.note_loss(index);
    }
}

/// What the node had a moment ago. Only `INFO` shows a server that is back with such data.
async fn older_data(world: &World, index: usize) -> Option<Snapshot> {
    let node = &world.network.nodes[index];
    if !(may_lose_data(world) && node.borrow().tells_info) {
        return None;
    }
    let saved = node.borrow().server.snapshot();
    sleep(up_to(ms(500))).await;
    Some(saved)
}

pub async fn restart(world: &World, index: usize, down_for: Duration) {
    let node = &world.network.nodes[index];
    let older = if percent(25) { older_data(world, index).await } else { None };
    if !may_forget(world, index) {
        return;
    }
    let (how, data) = match older {
        Some(older) => ("with older data", Some(older)),
        None if !may_lose_data(world) || below(4) == 0 => ("with its data", None),
        None => ("empty", Some(Snapshot::default())),
    };
    let proxy = if node.borrow().is_proxied { ", behind a proxy" } else { "" };
    note(About::Fault, "restart", format_args!("node {index}{proxy}, {how}, in {down_for:.0?}"));
    world.network.kill(index);
    sleep(down_for).await;
    let is_loss = data.is_some();
    let data = data.unwrap_or_else(|| node.borrow().server.snapshot());
    node.borrow_mut().restart(data);
    if is_loss {
        world.note_loss(index);
    }
    wake_all();
}

/// A replica takes over, which may have missed the last writes.
pub async fn fail_over(world: &World, index: usize) {
    let node = &world.network.nodes[index];
    let older = if percent(70) { older_data(world, index).await } else { None };
    if world.scene.twist == Twist::Replicated {
        node.borrow_mut().is_replica_stuck = true;
        sleep(up_to(ms(500))).await;
        node.borrow_mut().is_replica_stuck = false;
    }
    let older = older.or_else(|| node.borrow().replica.clone());
    if node.borrow().state != State::Up || !may_forget(world, index) {
        return;
    }
    let (is_loss, keeps_sockets) = (older.is_some(), node.borrow().is_proxied && percent(70));
    let how = if is_loss { "lagging failover" } else { "failover" };
    note(About::Fault, how, format_args!("node {index}, whose sockets stay: {keeps_sockets}"));
    let data = older.unwrap_or_else(|| node.borrow().server.snapshot());
    node.borrow_mut().promote(data);
    if !keeps_sockets {
        world.network.demote(index);
    }
    if is_loss {
        world.note_loss(index);
    }
}

/// Evicts any key that the node's policy allows, again and again.
pub async fn evict(world: &World, nodes: &[usize], length: Duration) {
    let (end, pause) = (now() + length, ms(one_of(&[10, 100])));
    while now() < end {
        evict_some(world, one_of(nodes));
        sleep(up_to(pause)).await;
    }
}

fn evict_some(world: &World, index: usize) {
    let takes_hash = world.network.nodes[index].borrow().evicts_any_key
        && percent(3)
        && may_lose_data(world)
        && may_forget(world, index);
    let mut node = world.network.nodes[index].borrow_mut();
    for key in node.keys().iter().filter(|key| if *key == HASH { takes_hash } else { percent(40) })
    {
        note(About::Traffic, "evicted", format_args!("{key} on node {index}"));
        node.command(&["DEL", key]);
        node.evictions += 1;
    }
    drop(node);
    if takes_hash {
        note(About::Fault, "evicted the hash", format_args!("on node {index}"));
        world.note_loss(index);
    }
}

/// Steps the clocks of some nodes by the same amount, forwards or back.
pub fn step_clocks(world: &World, nodes: &[usize]) {
    let ahead = percent(70).then(|| one_of(&[any_scale(QUARANTINE), ms(60_000), DAY]));
    let back = dice::any_scale(LONGEST_STEP_BACK);
    for index in nodes.iter().filter(|_| !world.scene.has_wrong_clocks) {
        let mut node = world.network.nodes[*index].borrow_mut();
        let is_due = node.stepped.is_none_or(|at| now() > at + BETWEEN_STEPS);
        if is_due && node.state != State::Dead && node.is_met() {
            let origin = node.clock.origin;
            node.clock.origin = ahead.map_or(origin - back, |ahead| origin + ahead);
            node.stepped = Some(now());
            match ahead {
                Some(ahead) => {
                    note(About::Fault, "step ahead", format_args!("node {index} by {ahead:?}"))
                }
                None => note(About::Fault, "step back", format_args!("node {index} by {back:?}")),
            }
        }
    }
}
