//! Two groups of hosts have different lists of nodes, and want the same lock. If the lists'
//! majorities need not overlap, one is refused while the other has locks. Otherwise both work.

use std::rc::Rc;
use std::time::Duration;

use super::forgetting::flush;
use crate::dice::{any_scale, below, ms, one_of, percent, some_of, up_to};
use crate::executor::{Group, sleep};
use crate::format::target::Mode;
use crate::history::{About, broken, note};
use crate::node::HASH;
use crate::protocol::error::Error;
use crate::protocol::init::init;
use crate::scene::QUARANTINE;
use crate::user::{User, Wish};
use crate::world::World;

const PAIRS: usize = 8;
const TURNS: usize = 25;

pub async fn play(world: Rc<World>) {
    let size = world.scene.nodes;
    for _ in 0..PAIRS {
        let first = some_of(1 + below(size), size);
        let mut second = some_of(1 + below(size), size);
        if percent(40) {
            second = [&first[..], &second[..1]].concat();
        }
        second.push(first[0]);
        second.sort_unstable();
        second.dedup();
        let are_at_odds = can_be_apart(&first, &second);
        note(
            About::Fault,
            "lists",
            format_args!("{first:?} and {second:?}, at odds: {are_at_odds}"),
        );

        world.checker.borrow_mut().forget_tokens(1);
        world.checker.borrow_mut().are_lists_at_odds = are_at_odds;
        let hosts = Group::default();
        for (machine, list) in [first.clone(), second].into_iter().enumerate() {
            hosts.spawn(None, contend(Rc::clone(&world), machine, list, are_at_odds));
        }
        hosts.join().await;

        // A list that has just replaced another counts as in use for a second.
        sleep(ms(1100)).await;
        world.checker.borrow_mut().forget_tokens(1);
        let user = new_user(&world, 0, &first);
        match user.lock(Wish::new(1, Mode::Exclusive, ms(3000), Duration::ZERO)).await {
            Ok(guard) => drop(guard.release(true).await),
            Err(error) => broken("someone wins", 1, format!("with no lock in use: {error}")),
        }
        user.process.close().await;
        sleep(ms(100)).await;
    }
    come_again_after_a_refusal(&world).await;
    meet_from_afar_after_a_flush(&world).await;
}

/// The servers are old, but have never been used. The second host brings one of its own, and is
/// refused. Its next process, which finds that server's papers in order, must be refused too.
async fn come_again_after_a_refusal(world: &Rc<World>) {
    let nodes = &world.network.nodes;
    if nodes.iter().take(4).filter(|node| node.borrow().tells_info).count() < 4 {
        return;
    }
    sleep(ms(1100)).await;
    world.checker.borrow_mut().forget_tokens(1);
    world.checker.borrow_mut().are_lists_at_odds = true;
    for node in nodes {
        node.borrow_mut().command(&["DEL", HASH]);
    }
    let first = new_user(world, 0, &[0, 1, 2]);
    let held = first.lock(Wish::new(8, Mode::Exclusive, ms(60_000), ms(1000))).await;
    for pause in [ms(100), 2 * QUARANTINE] {
        sleep(pause).await;
        let second = new_user(world, 1, &[0, 1, 3]);
        let outcome = second.lock(Wish::new(16, Mode::Exclusive, ms(3000), ms(1000))).await;
        if held.is_ok() && !outcome.is_err_and(|error| error.is_config()) {
            broken("true errors", 16, "a list that need not overlap was not refused".into());
        }
        second.process.close().await;
    }
    if let Ok(guard) = held {
        let _ = guard.release(true).await;
    }
    first.process.close().await;
}

/// Two hosts have the same list. A node is flushed just after the first has told the others its list,
/// and the second must not take the flushed node for a stranger. Two things make the first's list look
/// newer than the flush: the second's replies are slow, and both clocks by which it is dated are wrong.
async fn meet_from_afar_after_a_flush(world: &Rc<World>) {
    let all = Vec::from_iter(0..world.scene.nodes);
    sleep(ms(1100)).await;
    world.checker.borrow_mut().forget_tokens(1);
    all.iter().for_each(|node| flush(world, *node));
    world.set_wall_clock_ahead_of(0, 1, ms(1000));
    let first = new_user(world, 0, &all);
    sleep(ms(10)).await;
    let _ = init(&first.process.quorum, true).await;
    let Ok(guard) = first.lock(Wish::new(2, Mode::Exclusive, ms(3000), ms(1000))).await else {
        return;
    };
    sleep(ms(30)).await;
    flush(world, 0);
    let bystander = new_user(world, 1, &all);
    let _ = bystander.process.quorum.connect().await;
    sleep(ms(100)).await;
    for node in &all[1..] {
        world.network.change(1, *node, |link| link.delay = ms(50));
        world.network.nodes[*node].borrow_mut().clock.origin -= ms(2000);
    }
    let second = new_user(world, 1, &all);
    let outcome = second.lock(Wish::new(4, Mode::Exclusive, ms(3000), ms(2000))).await;
    if let Some(error) = outcome.err().filter(Error::is_config) {
        broken("true errors", 4, format!("both have one list, and yet: {error}"));
    }
    let _ = guard.release(true).await;
}

fn new_user(world: &Rc<World>, machine: usize, list: &[usize]) -> User {
    User { process: world.start_process_on(machine, list), world: Rc::clone(world) }
}

async fn contend(world: Rc<World>, machine: usize, list: Vec<usize>, are_at_odds: bool) {
    let (mut user, pause) = (new_user(&world, machine, &list), ms(one_of(&[100, 1000, 3000])));
    for _ in 0..TURNS {
        match user.lock(Wish::new(1, Mode::Exclusive, ms(3000), Duration::ZERO)).await {
            Ok(guard) => {
                sleep(any_scale(ms(2000))).await;
                let _ = guard.release(true).await;
            }
            Err(error) if error.is_config() && are_at_odds => {
                note(About::Traffic, "list refused", format_args!("{list:?}"));
            }
            Err(error) if error.is_busy() || are_at_odds => {}
            Err(error) => broken("true errors", 1, format!("lists that overlap got: {error}")),
        }
        if percent(30) {
            user.process.close().await;
            user = new_user(&world, machine, &list);
        }
        sleep(up_to(pause)).await;
    }
    user.process.close().await;
}

/// Whether some majority of one list shares no node with some majority of the other.
fn can_be_apart(one: &[usize], other: &[usize]) -> bool {
    let is_majority = |list: &[usize], set: u32| {
        2 * list.iter().filter(|node| set >> **node & 1 == 1).count() > list.len()
    };
    (0..1 << 7).any(|set| is_majority(one, set) && is_majority(other, !set))
}
