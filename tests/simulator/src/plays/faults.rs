//! The faults of a storm. Each run has its own few kinds, and its own pace.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use crate::dice::{self, any_scale, below, ms, one_of, percent, some_of, up_to};
use crate::executor::{Group, now, sleep, spawn, wake_all};
use crate::history::{About, note};
use crate::network::{GAVE_UP, Link};
use crate::node::State;
use crate::protocol::node::memory::RestartPolicy;
use crate::scene::{self, ALL_SHARED, QUARANTINE, Twist, names_in};
use crate::server::Snapshot;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Cut,
    Jitter,
    Stall,
    Disconnect,
    FreezeNode,
    Restart,
    Flush,
    Failover,
    Errors,
    OutOfMemory,
    ScriptFlush,
    FreezeProcess,
    KillProcess,
    /// Two groups of machines have only one node in common, which then loses its data.
    Split,
    Evict,
}

use Kind::*;

/// Strikes until `is_over`, and returns when each fault has ended.
pub async fn strike(world: &Rc<World>, is_over: impl Fn() -> bool) {
    let all = [
        Cut,
        Cut,
        Jitter,
        Jitter,
        Stall,
        Stall,
        Disconnect,
        FreezeNode,
        Restart,
        Flush,
        Failover,
        Errors,
        OutOfMemory,
        ScriptFlush,
        FreezeProcess,
        KillProcess,
        Split,
        Split,
    ];
    let mut kinds: Vec<_> =
        some_of(2 + below(all.len() - 1), all.len()).into_iter().map(|kind| all[kind]).collect();
    match world.scene.twist {
        Twist::Evicting => kinds.extend([Evict, Jitter]),
        Twist::Young => {
            kinds.retain(|kind| *kind != KillProcess);
            // Each client meets each node first.
            sleep(ms(100)).await;
            let processes = world.processes.borrow().clone();
            processes.iter().flatten().for_each(|process| {
                let quorum = Rc::clone(&process.quorum);
                spawn(Some(&process.life), async move { drop(quorum.connect().await) });
            });
            sleep(ms(200)).await;
            fault(world, Split, ms(2000)).await;
        }
        _ => {}
    }
    let (faults, pause, longest) =
        (Group::default(), ms(one_of(&[150, 400, 1200])), ms(one_of(&[500, 2000, 5000])));
    while !is_over() {
        let (world, kind) = (Rc::clone(world), one_of(&kinds));
        let length = if percent(70) { up_to(longest) } else { any_scale(longest) };
        faults.spawn(None, async move { fault(&world, kind, length).await });
        sleep(up_to(2 * pause)).await;
    }
    faults.join().await;
}

async fn fault(world: &World, kind: Kind, length: Duration) {
    let (scene, network) = (&world.scene, &world.network);
    let (node, machine) = (below(scene.nodes), below(scene.machines));
    let machines = if percent(25) { 0..scene.machines } else { machine..machine + 1 };
    let nodes = some_of(
        1 + if percent(25) { below(scene.nodes) } else { below(scene.minority().max(1)) },
        scene.nodes,
    );
    let say = |what, place: std::fmt::Arguments<'_>| {
        note(About::Fault, what, format_args!("{place} for {length:.0?}"))
    };
    let say_links = |what| say(what, format_args!("machines {machines:?} to nodes {nodes:?}"));
    let say_node = |what| say(what, format_args!("node {node}"));
    let server = || network.nodes[node].borrow_mut();
    match kind {
        Cut => {
            let (what, ways) = one_of(&[
                ("cut", (1, 1)),
                ("cut", (1, 1)),
                ("cut requests", (1, 0)),
                ("cut replies", (0, 1)),
            ]);
            say_links(what);
            cut(world, machines, &nodes, ways, sleep(length)).await;
        }
        Jitter => {
            say_links("jitter");
            let jitter = up_to(scene.node_timeout);
            change(world, machines.clone(), &nodes, |link| link.jitter = jitter);
            sleep(length).await;
            change(world, machines, &nodes, |link| link.jitter = Duration::ZERO);
        }
        Stall => {
            say_links("stall");
            change(world, machines, &nodes, |link| link.stall = (now(), now() + length));
            sleep(length).await;
        }
        Disconnect => {
            note(
                About::Fault,
                "disconnect",
                format_args!("machine {machine} from nodes {nodes:?}"),
            );
            nodes.iter().for_each(|node| network.reset(*node, Some(machine)));
        }
        FreezeNode if server().state == State::Up => {
            say_node("freeze");
            server().state = State::Frozen;
            sleep(length).await;
            if server().state == State::Frozen {
                server().state = State::Up;
            }
            wake_all();
        }
        Restart => restart(world, node, length).await,
        Flush => flush(world, node),
        Failover if server().state == State::Up && may_restart(world, node) => {
            note(About::Fault, "failover", format_args!("node {node}"));
            network.fail_over(node);
        }
        Errors => {
            say_node("errors");
            server().error =
                Some(one_of(&["LOADING the dataset", "BUSY running a script", GAVE_UP]));
            sleep(length).await;
            server().error = None;
        }
        OutOfMemory => {
            say_node("out of memory");
            server().server.set_out_of_memory(true);
            sleep(length).await;
            server().server.set_out_of_memory(false);
        }
        ScriptFlush => {
            note(About::Fault, "script flush", format_args!("node {node}"));
            server().command(&["SCRIPT", "FLUSH"]);
        }
        FreezeProcess | KillProcess => {
            let Some(process) = world.processes.borrow()[machine].clone() else { return };
            if kind == KillProcess {
                note(About::Fault, "kill", format_args!("{process}"));
                return process.kill();
            }
            say("pause", format_args!("{process}"));
            process.life.is_frozen.set(true);
            sleep(length).await;
            process.life.is_frozen.set(false);
            wake_all();
        }
        Split => {
            let order = some_of(scene.nodes, scene.nodes);
            let (left, rest) = order.split_at(scene.nodes / 2);
            let (common, right, border) = (rest[0], &rest[1..], 1 + below(scene.machines - 1));
            say(
                "split",
                format_args!(
                    "machines below {border} from nodes {left:?}, and the others from {right:?},"
                ),
            );
            let meanwhile = async {
                let before = up_to(length);
                sleep(before).await;
                if percent(50) {
                    flush(world, common)
                } else {
                    restart(world, common, Duration::ZERO).await
                }
                sleep(length - before).await;
            };
            cut(
                world,
                0..border,
                left,
                (1, 1),
                cut(world, border..scene.machines, right, (1, 1), meanwhile),
            )
            .await;
        }
        Evict => {
            say("evict", format_args!("nodes {nodes:?}"));
            let end = now() + length;
            while now() < end {
                for (_, name) in names_in(ALL_SHARED) {
                    network.nodes[one_of(&nodes)].borrow_mut().command(&["DEL", &name]);
                }
                sleep(up_to(ms(40))).await;
            }
        }
        FreezeNode | Failover => {}
    }
}

fn change(world: &World, machines: Range<usize>, nodes: &[usize], change: impl Fn(&mut Link)) {
    for machine in machines {
        nodes.iter().for_each(|node| world.network.change(machine, *node, &change));
    }
}

/// `ways` is 1 for each direction that is held back: requests, and then replies.
pub async fn cut(
    world: &World,
    machines: Range<usize>,
    nodes: &[usize],
    ways: (u32, u32),
    meanwhile: impl Future<Output = ()>,
) {
    change(world, machines.clone(), nodes, |link| {
        (link.request_cuts, link.reply_cuts) =
            (link.request_cuts + ways.0, link.reply_cuts + ways.1)
    });
    meanwhile.await;
    change(world, machines, nodes, |link| {
        (link.request_cuts, link.reply_cuts) =
            (link.request_cuts - ways.0, link.reply_cuts - ways.1)
    });
}

/// Whether the scene lets nodes lose their data.
fn may_lose_data(world: &World) -> bool {
    world.scene.policy != RestartPolicy::Off
        && matches!(world.scene.twist, Twist::None | Twist::Young | Twist::LongLease)
}

/// Under the standard policy, at most a minority may restart within a quarantine. One that has lost
/// its data counts as restarting until a client has reached it.
fn may_restart(world: &World, node: usize) -> bool {
    let is_recent = |other: usize| {
        let mut other = world.network.nodes[other].borrow_mut();
        let quarantine = QUARANTINE + ms(100);
        other.state == State::Dead
            || other.started.is_err_and(|at| now() < at + quarantine)
            || (other.wiped.is_some()
                && other.stamp_age(&scene::keys()).is_none_or(|age| age < quarantine))
    };
    let is_limited = world.scene.policy == RestartPolicy::Standard && may_lose_data(world);
    let is_running = world.network.nodes[node].borrow().state != State::Dead;
    is_running
        && (!is_limited
            || (0..world.scene.nodes).filter(|other| *other != node && is_recent(*other)).count()
                < world.scene.minority())
}

pub fn flush(world: &World, node: usize) {
    if may_lose_data(world) && may_restart(world, node) {
        note(About::Fault, "flush", format_args!("node {node}"));
        let mut node = world.network.nodes[node].borrow_mut();
        node.command(&["FLUSHALL"]);
        node.wiped = Some(now());
    }
}

pub async fn restart(world: &World, index: usize, down_for: Duration) {
    let node = &world.network.nodes[index];
    let saved = node.borrow().server.snapshot();
    // Only `INFO` shows a server that is back with older data, and only on a new connection.
    let may_be_stale = node.borrow().tells_info && !node.borrow().is_proxied && percent(25);
    if may_be_stale {
        sleep(dice::up_to(ms(500))).await;
    }
    if !may_restart(world, index) {
        return;
    }
    let (how, data) = match below(4) {
        _ if !may_lose_data(world) => ("with its data", None),
        _ if may_be_stale && node.borrow().wiped.is_none_or(|at| at + ms(500) < now()) => {
            ("with older data", Some(saved))
        }
        0 => ("with its data", None),
        _ => ("empty", Some(Snapshot::default())),
    };
    let proxy = if node.borrow().is_proxied { ", behind a proxy" } else { "" };
    note(About::Fault, "restart", format_args!("node {index}{proxy}, {how}, in {down_for:.0?}"));
    world.network.kill(index);
    sleep(down_for).await;
    let mut node = node.borrow_mut();
    if data.is_some() {
        node.wiped = Some(now());
    }
    let data = data.unwrap_or_else(|| node.server.snapshot());
    node.restart(data);
    wake_all();
}
