//! A quick job holds its lock for the day with `min_hold`. Some nodes miss its acquire, and others
//! restart later. It must still run only once.

use std::rc::Rc;
use std::time::Duration;

use super::forgetting::evict;
use crate::dice::{self, ms, percent};
use crate::executor::{now, sleep, wake_all};
use crate::format::target::Mode;
use crate::history::{About, broken, note};
use crate::network::Link;
use crate::scene::QUARANTINE;
use crate::server::Snapshot;
use crate::user::{User, Wish};
use crate::world::World;

const DAY: Duration = Duration::from_secs(20);

pub async fn play(world: Rc<World>) {
    let (scene, network) = (&world.scene, &world.network);
    let new_user = || User {
        process: world.start_process(dice::below(scene.machines)),
        world: Rc::clone(&world),
    };
    let mut wish = Wish::new(1, Mode::Exclusive, ms(3000), Duration::ZERO);
    wish.terms.min_hold = Some(DAY);
    for _ in 0..4 {
        // A host whose clock is wrong makes yesterday's witness last one more day.
        if scene.has_wrong_clocks {
            let early = new_user();
            if let Ok(guard) =
                early.lock(Wish::new(1, Mode::Exclusive, ms(3000), Duration::ZERO)).await
            {
                let _ = guard.release(true).await;
            }
            early.process.close().await;
            sleep(DAY + ms(1000)).await;
        }
        let user = new_user();
        let machine = user.process.host.machine;
        let (absent, is_junk) = (dice::some_of(scene.minority(), scene.nodes), percent(50));
        for node in absent.iter().copied() {
            match is_junk {
                true => world.leave_junk(node, 1, ms(150)),
                false => network.change(machine, node, |link| link.request_cuts += 1),
            }
        }
        let Ok(guard) = user.lock(wish).await else {
            return broken("someone wins", 1, "the first host of the day was refused".into());
        };
        let began = now();
        sleep(ms(if is_junk { 200 } else { 0 })).await;
        if !is_junk || percent(50) {
            let _ = guard.release(true).await;
        } else {
            // Another host, whose clock may be a day off, ends the job.
            guard.hand_over().await;
            let (other, letter) = (new_user(), world.letters.borrow_mut().pop_back());
            if let Some(letter) = letter
                && let Some(guard) = other.resume(letter).await
            {
                let _ = guard.release(true).await;
            }
            other.process.close().await;
        }
        absent
            .iter()
            .filter(|_| !is_junk)
            .for_each(|node| network.change(machine, *node, |link| link.request_cuts -= 1));
        user.process.close().await;

        evict(&world, &Vec::from_iter(0..scene.nodes), ms(dice::one_of(&[0, 500]))).await;
        for node in dice::some_of(scene.minority(), scene.nodes) {
            note(About::Fault, "restart", format_args!("node {node}, empty"));
            network.kill(node);
            network.nodes[node].borrow_mut().restart(Snapshot::default());
            world.note_loss(node);
            wake_all();
        }
        // If the release could reach every node, those that missed the acquire must be enough by themselves.
        let away =
            dice::some_of(dice::one_of(&[0, usize::from(is_junk) * scene.minority()]), scene.nodes);
        let cut_off = |change: fn(&mut Link)| {
            for machine in 0..scene.machines {
                away.iter().for_each(|node| network.change(machine, *node, change));
            }
        };
        cut_off(|link| link.request_cuts += 1);
        while now() + QUARANTINE / 2 < began + DAY {
            let late = new_user();
            // The checker objects if that wins before the day is over.
            if let Ok(guard) = late.lock(wish).await {
                let _ = guard.release(false).await;
            }
            late.process.close().await;
            sleep(ms(1000)).await;
        }
        cut_off(|link| link.request_cuts -= 1);
        // A node that restarted out of reach begins its quarantine only when a client meets it.
        let visitor = new_user();
        let _ = visitor.process.quorum.connect().await;
        visitor.process.close().await;
        sleep(2 * QUARANTINE).await;
    }
}
