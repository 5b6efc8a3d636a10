//! What a program does with the library. Each of its steps is told to the checker and the history.

use std::collections::BTreeSet;
use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::checker::{Call, Floor};
use crate::dice::ms;
use crate::executor::{NEVER, now, wake_at};
use crate::format::target::{Mode, Target};
use crate::history::{self, About, broken, note};
use crate::process::Process;
use crate::protocol::call::acquire::LockCall;
use crate::protocol::call::caller::Caller;
use crate::protocol::call::lock::lock;
use crate::protocol::dropping::drop_guard;
use crate::protocol::error::{Error, ErrorKind, Loss};
use crate::protocol::force::Force;
use crate::protocol::lease::handover::{hand_over, resume};
use crate::protocol::lease::held::Lease;
use crate::protocol::lease::terms::Terms;
use crate::protocol::repair::repair;
use crate::protocol::time::Time;
use crate::retry::{Exponential, Fixed, RetryPolicy};
use crate::scene::{ALL_SHARED, Play, QUARANTINE, keys, names_in};
use crate::world::{Letter, World};

/// One lock call.
#[derive(Clone, Copy)]
pub struct Wish {
    pub names: u32,
    pub mode: Mode,
    pub terms: Terms,
    pub timeout: Duration,
    /// `None` is the default policy.
    pub policy: Option<Fixed>,
    pub cancel_at: Duration,
}

impl Wish {
    pub fn new(names: u32, mode: Mode, lease: Duration, timeout: Duration) -> Wish {
        let terms = Terms { lease, ..Terms::DEFAULT };
        Wish { names, mode, terms, timeout, policy: None, cancel_at: NEVER }
    }
}

#[derive(Clone)]
pub struct User {
    pub world: Rc<World>,
    pub process: Rc<Process>,
}

pub struct Guard {
    user: User,
    call: Call,
    pub lease: Rc<Lease>,
    /// The string that it was resumed from.
    text: Option<String>,
    /// The true time until which its `min_hold` keeps it at least.
    kept_until: Option<Duration>,
}

/// The mutex of this name.
pub fn target(name: &str) -> Arc<Target> {
    Arc::new(Target::one(keys().lock(name.as_bytes()).expect("the name is good"), Mode::Exclusive))
}

impl User {
    /// Makes a call with the default settings.
    pub async fn call<T>(
        &self,
        lease: Duration,
        call: impl AsyncFnOnce(&Caller<'_, Rc<Lease>>) -> T,
    ) -> T {
        let caller = Caller {
            quorum: &self.process.quorum,
            terms: Terms { lease, ..Terms::DEFAULT },
            label: "",
            program: None,
            policy: &|failures, waited| Exponential::default().pause(failures, waited),
            cancellation: &|| None,
            keep: &|lease| {
                note(About::Traffic, "call", format_args!("won by {}", self.process));
                self.process.keep(lease)
            },
        };
        call(&caller).await
    }

    pub async fn drop_guard(&self, lease: &Lease) {
        if let Some(release) = drop_guard(lease, &self.process.quorum) {
            release.await;
        }
    }

    /// Repairs whatever any node has a key for, and tells whether that was complete.
    pub async fn repair(&self) -> bool {
        let (keys, nodes) = (keys(), &self.world.network.nodes);
        let all: BTreeSet<_> = nodes.iter().flat_map(|node| node.borrow_mut().keys()).collect();
        let locks: Vec<_> = all.iter().filter_map(|key| keys.lock_at(key.as_bytes())).collect();
        let witnessed = nodes.iter().flat_map(|node| node.borrow_mut().witnessed());
        let all: BTreeSet<_> = all.into_iter().chain(witnessed).collect();
        let records: Vec<_> = all.iter().filter_map(|key| keys.runs_at(key.as_bytes())).collect();
        note(About::Fault, "repair", format_args!("by {}", self.process));
        let repaired = repair(&self.process.quorum, &locks, &records).await;
        for node in repaired.iter().filter(|node| node.locks() > 0) {
            note(
                About::Fault,
                "copied",
                format_args!("{} locks to node {}", node.locks(), node.node()),
            );
        }
        repaired.iter().all(|node| node.error().is_none())
    }

    pub async fn lock(&self, wish: Wish) -> Result<Guard, Error> {
        let (User { world, process }, Wish { names, mode, timeout, .. }) = (self, wish);
        let (quorum, about) = (&*process.quorum, About::Names(names));
        let target = Arc::new(Target::new(
            &quorum.settings.keys,
            names_in(names).map(|(_, name)| name),
            mode,
        )?);
        let waits = fmt::from_fn(|f| match timeout {
            Duration::MAX => write!(f, "waits for ever"),
            _ => write!(f, "waits {timeout:.0?}"),
        });
        let mut call = world.checker.borrow_mut().begin(process, names, mode, timeout);
        note(
            about,
            "call",
            format_args!(
                "{}, by {process}, for {target} as {mode:?}, lease {:?}, {waits}",
                call.number, wish.terms.lease
            ),
        );

        if names & ALL_SHARED != 0 {
            note(About::Traffic, "call on a shared name", format_args!("{}", call.number));
        }

        let policy = |failures, waited| match wish.policy {
            Some(fixed) => fixed.pause(failures, waited),
            None => Exponential::default().pause(failures, waited),
        };
        let cancellation =
            || (now() >= wish.cancel_at).then(|| Error::cancelled("the wait was cancelled"));
        let asked = process.host.now();
        let lock_call = LockCall {
            quorum,
            target: &target,
            terms: &wish.terms,
            label: "",
            cancellation: &cancellation,
        };
        process.host.take_rounds();
        let mut locking = pin!(lock(&lock_call, timeout, &policy));
        let outcome = poll_fn(|context| {
            wake_at(if now() < wish.cancel_at { wish.cancel_at } else { NEVER });
            locking.as_mut().poll(context)
        });
        let outcome = outcome.await;

        let mut checker = world.checker.borrow_mut();
        checker.end(&call, process.host.take_rounds());
        let grant = outcome.inspect_err(|error| {
            let what = match error.kind() {
                ErrorKind::Busy => "busy",
                ErrorKind::Cancelled => "cancelled",
                _ => "unavailable",
            };
            note(about, what, format_args!("call {}: {error}", call.number));
            checker.change(if timeout.is_zero() { 0 } else { names });
            if (error.is_config() && world.scene.play != Play::Lists) || error.is_lost() {
                broken("true errors", names, format!("call {} failed with {error:?}", call.number));
            }
        })?;
        history::digest(grant.token);
        note(
            about,
            "granted",
            format_args!(
                "call {}, as {:.8}, token {}",
                call.number,
                grant.claim.id.to_string(),
                grant.token
            ),
        );
        if grant.token <= call.floor.0 && world.may_have_lost_counters_since(call.floor.1) {
            note(about, "counter lost", format_args!("call {}", call.number));
            call.floor = Floor::default();
            checker.forget_tokens(names);
        }
        let lease = process.keep(Lease::begin(quorum, grant, wish.terms, asked));
        checker.granted(&call, &lease);
        Ok(Guard {
            user: self.clone(),
            call,
            lease,
            text: None,
            // The clocks may be as fast as the drift allows.
            kept_until: wish
                .terms
                .min_hold
                .map(|span| (now() + span.mul_f64(0.98)).saturating_sub(ms(2))),
        })
    }

    pub async fn resume(&self, letter: Letter) -> Option<Guard> {
        let (User { world, process }, about) = (self, About::Names(letter.names));
        let call = world.checker.borrow().describe(process, letter.names, letter.mode);
        let resumed = resume(&process.quorum, &letter.text).await;
        let lease = process.keep(
            resumed
                .inspect_err(|error| {
                    note(about, "not resumed", format_args!("by {process}: {error}"))
                })
                .ok()?,
        );
        note(
            about,
            "resumed",
            format_args!("{:.8} by {process}, as call {}", lease.claim.id.to_string(), call.number),
        );
        if letter.is_released && !world.was_wiped_since(call.began.saturating_sub(QUARANTINE)) {
            broken(
                "released stays released",
                letter.names,
                format!("{process} resumed a guard after its release"),
            );
        }
        world.checker.borrow_mut().hold(&call, &lease);
        // Between hosts whose clocks disagree, a min_hold is as exact as the nodes' clocks agree.
        let slack =
            if world.scene.has_wrong_clocks { ms(400) + now() / 100 } else { Duration::ZERO };
        let kept_until = letter.kept_until.map(|end| end.saturating_sub(slack));
        Some(Guard { user: self.clone(), call, lease, text: Some(letter.text), kept_until })
    }

    /// Forces the release of one name.
    pub async fn force(&self, names: u32, frees: bool) -> Option<()> {
        self.force_after(names, frees, || ()).await
    }

    /// As `force`, and `meanwhile` runs when the holders are known and have yet to be ended.
    pub async fn force_after(&self, names: u32, frees: bool, meanwhile: impl Fn()) -> Option<()> {
        let (User { world, process }, (_, name)) = (self, names_in(names).next()?);
        let (quorum, nodes) = (&*process.quorum, &**process);
        let force = Force::plan(quorum, nodes, name.as_bytes(), None, frees, "").await.ok()?;
        let ids = force.holders.iter().filter_map(|holder| Some(holder.value()?.id));
        let ids: Vec<_> = ids.collect();
        note(
            About::Names(names),
            "force",
            format_args!("{ids:.8?} by {process}, {}", if frees { "now" } else { "gently" }),
        );
        if frees {
            world.checker.borrow_mut().evicted.extend(&ids);
        }
        meanwhile();
        force.carry_out(quorum, nodes).await.ok()?;
        world.checker.borrow_mut().forced.extend(ids.iter().map(|id| (*id, now())));
        Some(())
    }
}

impl Guard {
    fn note<T>(&self, what: &'static str, outcome: &Result<T, Error>) {
        let about = About::Names(self.call.names);
        match outcome {
            Err(error)
                if error.loss() == Some(Loss::OtherList)
                    && self.user.world.scene.play != Play::Lists =>
            {
                broken(
                    "true errors",
                    self.call.names,
                    format!("all have one list, and yet: {error}"),
                )
            }
            Ok(_) => note(about, what, format_args!("call {}", self.call.number)),
            Err(error) if error.is_lost() => {
                note(about, "lost", format_args!("call {}: {error}", self.call.number))
            }
            Err(error) => {
                note(about, "unconfirmed", format_args!("call {}: {error}", self.call.number))
            }
        }
    }

    /// Extends it, or with no span only verifies it.
    pub async fn extend(&self, span: Option<Duration>) {
        let (User { world, process }, began) = (&self.user, now());
        let outcome = match span {
            Some(span) => self.lease.extend(&process.quorum, span).await,
            None => self.lease.verify(&process.quorum).await,
        };
        self.note("extended", &outcome);
        let forced = world.checker.borrow().forced.get(&self.lease.claim.id).copied();
        if outcome.is_ok()
            && forced.is_some_and(|at| at < began)
            && !world.was_wiped_since(self.call.began)
        {
            broken(
                "released stays released",
                self.call.names,
                format!("call {} was extended after a forced release", self.call.number),
            );
        }
    }

    pub async fn downgrade(&mut self) {
        if self.call.mode == Mode::Exclusive && self.call.names.is_power_of_two() {
            self.call.mode = Mode::Read;
            self.user.world.checker.borrow_mut().downgrade(&self.lease);
            self.note("downgraded", &self.lease.downgrade(&self.user.process.quorum).await);
        }
    }

    pub async fn release(self, keeps_min_hold: bool) -> Result<(), Error> {
        let (User { world, process }, Call { names, mode, number, .. }) = (&self.user, &self.call);
        note(About::Names(*names), "releasing", format_args!("call {number}"));
        world.checker.borrow_mut().change(*names);
        let outcome = self.lease.release(&process.quorum, keeps_min_hold).await;
        self.note("released", &outcome);
        outcome?;
        let (mut checker, id) = (world.checker.borrow_mut(), self.lease.claim.id);
        match self.kept_until.filter(|_| keeps_min_hold) {
            Some(end) => checker.kept.push((self.call.clone(), id, end)),
            None => drop(checker.released.insert(id, now())),
        }
        let letter = self.text.map(|text| Letter {
            text,
            names: *names,
            mode: *mode,
            is_released: true,
            kept_until: None,
        });
        world.letters.borrow_mut().extend(letter);
        Ok(())
    }

    /// Does what dropping a guard does.
    pub async fn drop(self) {
        let Call { names, number, .. } = self.call;
        note(About::Names(names), "dropped", format_args!("call {number}"));
        self.user.world.checker.borrow_mut().change(names);
        self.user.drop_guard(&self.lease).await;
    }

    /// Leaves it as a string for the next caller that has a turn.
    pub async fn hand_over(self) {
        let (User { world, process }, Call { names, mode, .. }) = (&self.user, &self.call);
        let outcome = hand_over(&self.lease, &process.quorum).await;
        self.note("handed over", &outcome);
        match outcome {
            Ok(text) => world.letters.borrow_mut().push_back(Letter {
                text,
                names: *names,
                mode: *mode,
                is_released: false,
                kept_until: self.kept_until,
            }),
            Err(_) => drop(self.release(true).await),
        }
    }
}
