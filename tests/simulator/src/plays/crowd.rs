//! Many callers want the same thing, and nothing fails. They must be served about as fast as the network allows.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use crate::dice::{self, ms, up_to};
use crate::executor::{Group, now, sleep};
use crate::format::target::Mode;
use crate::history::broken;
use crate::protocol::error::Error;
use crate::scene::{POOL, Want, keys, names_in};
use crate::user::{Guard, User, Wish, target};
use crate::world::World;

/// Twenty names.
const MANY_NAMES: u32 = 0x00ff_fff0;

struct Crowd {
    users: Vec<User>,
    /// The mean time of a round trip.
    round_trip: Duration,
}

pub async fn play(world: Rc<World>, want: Want) {
    let user = |machine| User { process: world.start_process(machine), world: Rc::clone(&world) };
    let users = (0..world.scene.machines).map(user).collect();
    let crowd = Crowd { users, round_trip: 3 * world.scene.delay };
    match want {
        Want::Mutex => crowd.mutex().await,
        Want::Reading => crowd.reading().await,
        Want::Permits => crowd.permits().await,
        Want::ManyNames => crowd.many_names().await,
        Want::Renewals => crowd.renewals().await,
    }
    sleep(ms(200)).await;
    world.check_nothing_is_left(|_, _| false);
}

async fn take(user: &User, names: u32, mode: Mode) -> Result<Guard, Error> {
    user.lock(Wish::new(names, mode, user.world.scene.leases[0], Duration::MAX)).await
}

impl Crowd {
    /// Starts `count` callers, spread over the machines.
    fn start(
        &self,
        count: usize,
        work: impl AsyncFn(&User) -> Result<(), Error> + Clone + 'static,
    ) -> Group {
        let callers = Group::default();
        for user in self.users.iter().cycle().take(count) {
            let (user, work) = (user.clone(), work.clone());
            callers.spawn(None, async move {
                if let Err(error) = work(&user).await {
                    broken(
                        "someone wins",
                        u32::MAX,
                        format!("with no fault, a call failed: {error}"),
                    );
                }
            });
        }
        callers
    }

    /// Has callers hold for `span` again and again, and returns the time from one grant to the next.
    async fn pace(&self, count: usize, names: u32, mode: Mode, span: Duration) -> Duration {
        let grants = Rc::new(RefCell::new(Vec::new()));
        let seen = Rc::clone(&grants);
        let work = async move |user: &User| {
            sleep(up_to(span)).await;
            while seen.borrow().len() < 10 * count {
                let guard = take(user, names, mode).await?;
                seen.borrow_mut().push(now());
                sleep(span / 2 + up_to(span)).await;
                guard.release(true).await?;
            }
            Ok(())
        };
        self.start(count, work).join().await;
        let at = |turn: usize| grants.borrow().get(turn * count - 1).copied().unwrap_or_default();
        at(10).saturating_sub(at(2)) / (8 * count) as u32
    }

    async fn mutex(&self) {
        let span = self.round_trip;
        let gap =
            self.pace(4 + dice::below(20), 1, Mode::Exclusive, span).await.saturating_sub(span);
        let round_trips = gap.div_duration_f64(self.round_trip);
        if round_trips > 1.3 {
            broken("one round trip", 1, format!("a hand-off took {round_trips:.2} round trips"));
        }
    }

    async fn permits(&self) {
        let (permits, span) = (20, 10 * self.round_trip);
        let gap = self.pace(24 + dice::below(20), POOL, Mode::Permit(permits), span).await;
        let in_use = span.div_duration_f64(gap);
        if in_use < 0.6 * f64::from(permits) {
            broken(
                "a full semaphore",
                POOL,
                format!("{in_use:.1} of {permits} permits were in use"),
            );
        }
    }

    async fn reading(&self) {
        let Ok(writer) = take(&self.users[0], 1, Mode::Exclusive).await else { return };
        let last = Rc::new(Cell::new(Duration::ZERO));
        let (entered, span) = (Rc::clone(&last), 10 * self.round_trip);
        let readers = self.start(30, async move |user: &User| {
            let guard = take(user, 1, Mode::Read).await?;
            entered.set(now());
            sleep(span).await;
            guard.release(true).await
        });
        sleep(ms(500) + up_to(ms(2000))).await;
        let released = now();
        let _ = writer.release(true).await;
        readers.join().await;
        let took = last.get().saturating_sub(released);
        if took > 7 * self.round_trip {
            broken(
                "readers enter together",
                1,
                format!("the last entered {took:?} after the writer had left"),
            );
        }
    }

    /// Each place is work for its node at every refresh, so those that are far back keep few.
    async fn many_names(&self) {
        let Ok(first) = take(&self.users[0], MANY_NAMES, Mode::Exclusive).await else { return };
        let waiters = self.start(12, async |user: &User| {
            take(user, MANY_NAMES, Mode::Exclusive).await?.release(true).await
        });
        sleep(ms(5000)).await;
        let (_, name) = names_in(MANY_NAMES).last().expect("there are names");
        let queue = keys().lock(name.as_bytes()).expect("the name is good").queue;
        let node = &self.users[0].world.network.nodes[0];
        let members = node.borrow_mut().command(&["ZCARD", &String::from_utf8_lossy(&queue)]);
        if !matches!(members, redis::Value::Int(2..=4)) {
            broken("quiet waiting", MANY_NAMES, format!("the last queue has {members:?} members"));
        }
        let _ = first.release(true).await;
        waiters.join().await;
    }

    /// One client takes guards for as long as it is given any.
    async fn renewals(&self) {
        let (user, mut leases, end) = (&self.users[0], Vec::new(), now() + ms(12_000));
        while now() < end {
            let target = target(&format!("guard-{}", leases.len()));
            match user
                .call(ms(1000), async |caller| caller.take(&target, Duration::ZERO).await)
                .await
            {
                Ok(lease) => leases.push(lease),
                Err(_) => sleep(ms(10)).await,
            }
        }
        let (count, mut lost) = (leases.len(), 0);
        for lease in leases {
            lost += usize::from(lease.release(&user.process.quorum, true).await.is_err());
        }
        if lost > 0 {
            broken(
                "held locks come first",
                u32::MAX,
                format!("{lost} of {count} guards were lost"),
            );
        }
        sleep(ms(1000)).await;
    }
}
