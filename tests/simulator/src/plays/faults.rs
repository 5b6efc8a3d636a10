//! The faults of a storm. Each run has its own few kinds, and its own pace.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use super::forgetting::{evict, fail_over, flush, restart, step_clocks};
use crate::dice::{any_scale, below, ms, one_of, percent, some_of, up_to};
use crate::executor::{Group, now, sleep, wake_all};
use crate::history::{About, note};
use crate::network::{GAVE_UP, Link};
use crate::node::State;
use crate::protocol::time::join;
use crate::scene::Twist;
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
    Step,
    RestartAll,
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
        Evict,
        Evict,
        Step,
        Step,
        RestartAll,
    ];
    let mut kinds: Vec<_> =
        some_of(2 + below(all.len() - 1), all.len()).into_iter().map(|kind| all[kind]).collect();
    if world.scene.twist == Twist::Replicated {
        kinds.extend([Failover; 4]);
    }
    // Nodes that keep losing their data would be in quarantine for the whole run, and test nothing.
    let is_spared = |kind| matches!(kind, Restart | Flush | Failover | RestartAll) && percent(60);
    let (faults, pause, longest) =
        (Group::default(), ms(one_of(&[150, 400, 1200])), ms(one_of(&[500, 2000, 5000])));
    while !is_over() {
        let (world, kind) = (Rc::clone(world), one_of(&kinds));
        let length = if percent(70) { up_to(longest) } else { any_scale(longest) };
        if !is_spared(kind) {
            faults.spawn(None, async move { fault(&world, kind, length).await });
        }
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
        Failover => fail_over(world, node).await,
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
            evict(world, &nodes, length).await;
        }
        Step => step_clocks(world, &nodes),
        RestartAll => {
            let down_for = || if percent(50) { length } else { up_to(length) };
            join((0..scene.nodes).map(|node| restart(world, node, down_for()))).await;
            note(About::Traffic, "restart of all", format_args!("is over"));
        }
        FreezeNode => {}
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
