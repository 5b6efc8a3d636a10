//! What a program does with work that is to be done once. The job's ledger checks each step.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::dice::{any_scale, ms, percent};
use crate::executor::{NEVER, now, sleep};
use crate::format::reason::Reason;
use crate::format::runs::Runs;
use crate::history::{About, broken, note};
use crate::ledger::{Breach, Forgetting, Ledger, PastRun};
use crate::network::Network;
use crate::protocol::call::caller::Caller;
use crate::protocol::dropping::{drop_run, release_after_success};
use crate::protocol::error::Error;
use crate::protocol::lease::held::Lease;
use crate::protocol::once::begin::OnceCall;
use crate::protocol::once::each::Each;
use crate::protocol::once::forget::forget;
use crate::protocol::once::job::Job;
use crate::protocol::once::run::{Run, RunResult};
use crate::protocol::time::{Time, join};
use crate::protocol::vote::fencing::WILD;
use crate::scene::JOBS;
use crate::user::{User, target};

/// Each job's ledger, by its name.
#[derive(Default)]
pub struct Jobs(BTreeMap<String, Ledger>);

/// What the runs of a job are like.
#[derive(Clone, Copy)]
pub struct Work {
    pub lease: Duration,
    pub longest: Duration,
    /// In how many of 100 runs it fails.
    pub failures: u32,
    /// The most checkpoints that a run stores.
    pub checkpoints: usize,
    /// How often in 100 it kills its process, just after its start or a checkpoint.
    pub crashes: u32,
}

/// A call's start, in true time and by the nodes' clocks.
#[derive(Clone, Copy)]
struct Called(Duration, Duration);

impl Jobs {
    pub fn note_loss(&mut self, network: &Network) {
        for (name, ledger) in &mut self.0 {
            let mut left = Runs::default();
            network.nodes.iter().for_each(|node| left.merge(node.borrow_mut().record(name)));
            ledger.note_loss(&left);
        }
    }

    pub fn is_done(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|ledger| ledger.runs.iter().any(|run| run.has_worked))
    }
}

impl User {
    fn ledger<T>(&self, name: &str, change: impl FnOnce(&mut Ledger) -> T) -> T {
        change(self.world.jobs.borrow_mut().0.entry(name.into()).or_default())
    }

    fn judge(&self, name: &str, check: impl FnOnce(&mut Ledger) -> Breach) {
        if let Err((promise, how)) = self.ledger(name, check) {
            broken(promise, JOBS, format!("for {}, \"{name}\" {how}", self.process));
        }
    }

    fn called(&self) -> Called {
        self.world.look_at_fills();
        Called(now(), self.process.quorum.nodes_time(self.process.host.now()))
    }

    /// Attempts a job.
    pub async fn once(
        &self,
        name: &str,
        job: Job,
        timeout: Duration,
        work: Work,
    ) -> Result<(), Error> {
        let (target, quorum, called) = (target(name), &self.process.quorum, self.called());
        note(About::Names(JOBS), "attempt", format_args!("{name}, by {}", self.process));
        let number =
            self.ledger(name, |ledger| (ledger.calls.len(), ledger.calls.push(Some(NEVER))).0);
        let begin = async |caller: &Caller<'_, Rc<Lease>>| {
            OnceCall::new(quorum, job.clone()).begin(caller, &target, timeout).await
        };
        let begun = self.call(work.lease, begin).await;
        // A start that was not confirmed may reach the nodes at any time.
        let is_open = begun.as_ref().is_err_and(Error::is_unavailable);
        let ended = if is_open { Some(NEVER) } else { matches!(begun, Ok(Some(_))).then(now) };
        self.ledger(name, |ledger| ledger.calls[number] = ended);
        match begun {
            Ok(Some(run)) => self.work(run, &job, called, work, true).await,
            Ok(None) => self.skip(name, &job, called),
            Err(error) if error.is_out_of_attempts() => {
                note(About::Names(JOBS), "out of attempts", format_args!("{error}"));
                if !self.may_have_missed_forgetting(name, called) {
                    self.judge(name, |ledger| ledger.check_refusal(&job, called.0));
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Goes through a list, with up to `batch` runs at once.
    pub async fn once_each(
        &self,
        names: &[String],
        job: Job,
        batch: usize,
        work: Work,
    ) -> Result<(), Error> {
        let (attempt, called) = (OnceCall::new(&self.process.quorum, job.clone()), self.called());
        let (mut each, mut offered) = (Each::new(attempt), Vec::new());
        let mut list = names.iter().map(|name| Ok(target(name)));
        while let Some(runs) =
            self.call(work.lease, async |caller| each.next(caller, &mut list, batch).await).await
        {
            let runs = runs?;
            for name in runs.iter().map(name_of) {
                if offered.contains(&name) {
                    broken(
                        "offered once",
                        JOBS,
                        format!("{} was offered {name} twice", self.process),
                    );
                }
                offered.push(name);
            }
            join(runs.into_iter().map(|run| self.work(run, &job, called, work, false))).await;
        }
        for name in names.iter().filter(|name| !offered.contains(name)) {
            self.skip(name, &job, called);
        }
        Ok(())
    }

    pub async fn forget(&self, name: &str) {
        let (process, began) = (Rc::clone(&self.process), now());
        note(About::Names(JOBS), "forget", format_args!("{name}, by {process}"));
        let forgetting = Forgetting { process, began, ended: NEVER, is_confirmed: false };
        let at = self.ledger(name, |it| (it.forgettings.len(), it.forgettings.push(forgetting)).0);
        let outcome = forget(&self.process.quorum, &target(name)).await;
        note(About::Names(JOBS), "forgot", format_args!("{name}: {outcome:?}"));
        self.ledger(name, |ledger| {
            let forgetting = &mut ledger.forgettings[at];
            (forgetting.ended, forgetting.is_confirmed) = (now(), matches!(outcome, Ok(true)));
        });
        self.world.note_write_since(began);
    }

    /// Whether the last forgetting may be known only to nodes that were out of reach.
    fn may_have_missed_forgetting(&self, name: &str, called: Called) -> bool {
        let began = self.ledger(name, |it| it.forgotten_before(called.0).map(|it| it.began));
        began.is_some_and(|began| self.world.was_unfilled_since(called.0, began))
    }

    fn skip(&self, name: &str, job: &Job, called: Called) {
        note(About::Names(JOBS), "skipped", format_args!("{name}, by {}", self.process));
        // The client's idea of the nodes' clocks may have changed during the call.
        let (Called(end, by_nodes), slack) = (self.called(), ms(1000));
        let earliest = by_nodes.saturating_sub(end - called.0).min(called.1).saturating_sub(slack);
        let latest = by_nodes.max(called.1 + (end - called.0)) + slack;
        let since =
            if self.may_have_missed_forgetting(name, called) { Duration::ZERO } else { called.0 };
        self.judge(name, |ledger| ledger.check_skip(job, since, [earliest, latest]));
    }

    async fn work(&self, run: Run<Rc<Lease>>, job: &Job, called: Called, work: Work, waits: bool) {
        let (User { world, process }, lease, name) = (self, &run.guard, &name_of(&run));
        let (quorum, token) = (&*process.quorum, lease.token);
        let say = |what, outcome: &dyn std::fmt::Debug| {
            note(
                About::Names(JOBS),
                what,
                format_args!("{name}, by {process}, token {token}: {outcome:?}"),
            );
        };
        let with = |change: &dyn Fn(&mut PastRun)| {
            self.ledger(name, |it| {
                it.runs.iter_mut().filter(|run| run.line.token == token).for_each(change)
            });
        };
        let mark = |text: &str| {
            text.split_once(' ')
                .and_then(|(token, number)| token.parse().ok().zip(number.parse().ok()))
        };
        say("run", &(&run.line, &run.resumes_at));
        if token >= WILD {
            broken(
                "fencing",
                JOBS,
                format!("a wild counter has spread: {name} has the token {token}"),
            );
        }
        let past = PastRun {
            line: run.line.clone(),
            called: called.0,
            has_worked: false,
            is_interrupted: false,
            succeeded: None,
            is_on_record: job.attempts.is_some(),
            checkpoint: run.resumes_at.as_deref().and_then(mark),
        };
        self.judge(name, |ledger| ledger.start(job, (Rc::clone(process), Rc::clone(lease)), past));
        world.note_write_since(called.0);
        let crashes = || {
            let is_fatal = work.crashes > 0 && percent(work.crashes);
            is_fatal.then(|| (say("crash", &()), process.kill())).is_some()
        };
        if crashes() {
            return;
        }

        for number in (1..=work.checkpoints as u64).take_while(|_| percent(70)) {
            sleep(any_scale(work.longest)).await;
            let (began, stored) =
                (now(), run.checkpoint(quorum, &format!("{token} {number}")).await);
            say("checkpoint", &(number, &stored));
            if stored.is_ok() {
                with(&|run| (run.checkpoint, run.is_on_record) = (Some((token, number)), true));
            }
            world.note_write_since(began);
            if crashes() {
                return;
            }
        }
        sleep(any_scale(work.longest)).await;

        if !percent(work.failures) {
            with(&|run| run.has_worked = true);
            let (began, recorded) = (now(), run.finish(quorum, RunResult::Success(None)).await);
            say(if recorded.is_ok() { "run succeeded" } else { "run unconfirmed" }, &recorded);
            if recorded.is_ok() {
                with(&|run| (run.succeeded, run.is_on_record) = (Some((began, now())), true));
            }
            world.note_write_since(began);
            release_after_success(lease, quorum, waits).await;
        } else if job.attempts.is_some() && percent(30) {
            with(&|run| run.is_interrupted = true);
            let ending = RunResult::Failure(Some(Reason::Interrupted(15)));
            say("run interrupted", &run.finish(quorum, ending).await);
        } else {
            say("run failed", &());
            drop_run(&run, quorum, waits);
        }
        self.drop_guard(lease).await;
    }
}

fn name_of(run: &Run<Rc<Lease>>) -> String {
    String::from_utf8_lossy(run.item()).into_owned()
}
