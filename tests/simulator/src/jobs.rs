//! What a program does with work that is to be done once, and the promises of that.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::dice::{any_scale, ms, percent};
use crate::executor::{now, sleep};
use crate::format::target::Target;
use crate::history::{About, broken, note};
use crate::network::Network;
use crate::process::Process;
use crate::protocol::call::caller::Caller;
use crate::protocol::dropping::{drop_run, release_after_success};
use crate::protocol::error::Error;
use crate::protocol::lease::held::Lease;
use crate::protocol::once::each::Each;
use crate::protocol::once::job::Job;
use crate::protocol::once::run::{Attempt, Run};
use crate::protocol::time::join;
use crate::scene::JOBS;
use crate::user::{User, target};

/// What is known of each job, by its name.
#[derive(Default)]
pub struct Jobs(BTreeMap<Vec<u8>, Known>);

#[derive(Default)]
struct Known {
    /// Its last run.
    run: Option<(Rc<Process>, Rc<Lease>)>,
    /// Whether any run has done the work, confirmed or not.
    has_worked: bool,
    /// When a success that was confirmed began to be written.
    succeeded: Option<Duration>,
}

impl Jobs {
    /// A success that every node has forgotten promises nothing more.
    pub fn note_loss(&mut self, network: &Network) {
        for (name, known) in self.0.iter_mut().filter(|(_, known)| known.succeeded.is_some()) {
            if !network.nodes.iter().any(|node| node.borrow_mut().knows_success(name)) {
                known.succeeded = None;
            }
        }
    }

    pub fn is_done(&self, name: &str) -> bool {
        self.0.get(name.as_bytes()).is_some_and(|known| known.has_worked)
    }
}

impl User {
    /// Attempts a job.
    pub async fn once(
        &self,
        name: &str,
        job: Job,
        timeout: Duration,
        work: Work,
    ) -> Result<(), Error> {
        let (target, quorum) = (target(name), &self.process.quorum);
        note(About::Names(JOBS), "attempt", format_args!("{name}, by {}", self.process));
        let begin = async |caller: &Caller<'_, Rc<Lease>>| {
            Attempt::new(quorum, job).begin(caller, &target, timeout).await
        };
        match self.call(work.lease, begin).await? {
            Some(run) => self.work(run, job, work, true).await,
            None => self.skip(&target),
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
        let (mut each, mut offered) =
            (Each::new(Attempt::new(&self.process.quorum, job)), Vec::new());
        let mut list = names.iter().map(|name| Ok(target(name)));
        while let Some(runs) =
            self.call(work.lease, async |caller| each.next(caller, &mut list, batch).await).await
        {
            let runs = runs?;
            for name in runs.iter().map(|run| run.guard.claim.target.to_string()) {
                if offered.contains(&name) {
                    broken(
                        "offered once",
                        JOBS,
                        format!("{} was offered {name} twice", self.process),
                    );
                }
                offered.push(name);
            }
            join(runs.into_iter().map(|run| self.work(run, job, work, false))).await;
        }
        let was_offered = |name: &&String| offered.contains(&format!("\"{name}\""));
        names.iter().filter(|name| !was_offered(name)).for_each(|name| self.skip(&target(name)));
        Ok(())
    }

    fn skip(&self, target: &Arc<Target>) {
        note(About::Names(JOBS), "skipped", format_args!("{target}, by {}", self.process));
        let jobs = self.world.jobs.borrow();
        if !jobs.0.get(target.names[0].name()).is_some_and(|known| known.has_worked) {
            broken(
                "no job is missed",
                JOBS,
                format!("{} skipped {target}, which is not done", self.process),
            );
        }
    }

    async fn work(&self, run: Run<Rc<Lease>>, job: Job, work: Work, waits_for_release: bool) {
        let (User { world, process }, lease) = (self, &run.guard);
        let (target, quorum) = (&lease.claim.target, &*process.quorum);
        let with = |change: &dyn Fn(&mut Known)| {
            change(world.jobs.borrow_mut().0.entry(target.names[0].name().to_vec()).or_default())
        };
        note(
            About::Names(JOBS),
            "run",
            format_args!("{target}, by {process}, token {}", lease.token),
        );
        with(&|known| self.check_start(known, lease, job));
        sleep(any_scale(work.longest)).await;

        if percent(work.failures) {
            note(About::Names(JOBS), "run failed", format_args!("{target}, token {}", lease.token));
            drop_run(&run, quorum, waits_for_release);
        } else {
            with(&|known| known.has_worked = true);
            let (began, recorded) = (now(), run.finish(quorum, true, None).await);
            let what = if recorded.is_ok() { "run succeeded" } else { "run unconfirmed" };
            note(
                About::Names(JOBS),
                what,
                format_args!("{target}, token {}: {recorded:?}", lease.token),
            );
            with(&|known| {
                known.succeeded = recorded.as_ref().ok().map(|()| began).or(known.succeeded)
            });
            if world.was_wiped_since(began) {
                world.forget_lost_jobs();
            }
            release_after_success(lease, quorum, waits_for_release).await;
        }
        self.drop_guard(lease).await;
    }

    fn check_start(&self, known: &mut Known, lease: &Rc<Lease>, job: Job) {
        let target = &lease.claim.target;
        let is_at_work = |(process, lease): &(Rc<Process>, Rc<Lease>)| {
            !process.life.is_killed.get() && !lease.remaining(&*process.host).is_zero()
        };
        let earlier = known.run.replace((Rc::clone(&self.process), Rc::clone(lease)));
        if earlier.as_ref().is_some_and(is_at_work) {
            broken("exclusion", JOBS, format!("{target} has two runs at once"));
        }
        // A record that has expired promises nothing.
        let is_kept = |at: &Duration| now() + ms(200) < *at + job.keep.unwrap_or(Duration::MAX / 2);
        if let Some(at) = known.succeeded.filter(is_kept) {
            broken(
                "once",
                JOBS,
                format!("{target} runs again, {:?} after its success", now() - at),
            );
        }
    }
}

/// What the runs of a job are like.
#[derive(Clone, Copy)]
pub struct Work {
    pub lease: Duration,
    pub longest: Duration,
    /// In how many of 100 runs it fails.
    pub failures: u32,
}
