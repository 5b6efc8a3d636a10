//! Beginning a run of a job. A call reads the record, takes the lock, reads the record again, and
//! then records its start.
//!
//! A success is confirmed only if a majority has it while the lock is still valid, and a run begins
//! only after a read that started once the lock was won. So no run begins after a confirmed
//! success. The record cannot simply come with the grants, because a node may grant before the
//! success reaches it.

use std::sync::Arc;
use std::time::Duration;

use super::job::{Due, Job};
use super::record::{self, is_conclusive};
use super::run::{Run, RunResult};
use crate::format::reason::Reason;
use crate::format::run::{Line, StoredState};
use crate::format::target::Target;
use crate::moment::Moment;
use crate::protocol::call::caller::{Caller, Guard};
use crate::protocol::cutoff::Cutoff;
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;

/// A call that waits starts again this many times if the nodes fail just after they have granted
/// its lock.
const MOST_RESTARTS: u32 = 3;

/// One call of `begin`, or one `once_each`.
pub(crate) struct OnceCall {
    job: Job,
    /// A random id that goes into the record with each run, so that the call knows its own runs.
    id: u64,
    /// When the call began, which decides the period of its runs.
    asked: Moment,
    /// Whether it may run a job again that it has run before, and that has failed.
    tries_again: bool,
}

/// What a call finds of a job.
pub(super) enum JobState<T> {
    /// It is still to do.
    Due(T),
    /// Another call has done it.
    Done,
    /// This call has run it before, as when a name comes twice in a list.
    Repeated,
}

/// The lock of a job that is still to do.
pub(super) struct Taken<G> {
    pub(super) guard: G,
    due: Due,
}

impl OnceCall {
    pub(crate) fn new(quorum: &Quorum, job: Job) -> OnceCall {
        let (id, asked) = (quorum.host.new_id().as_u128() as u64, quorum.host.now());
        OnceCall { job, id, asked, tries_again: false }
    }

    /// Lets the call run a job again after it has failed, if the job has a limit on attempts.
    pub(crate) fn using_up_attempts(self) -> OnceCall {
        OnceCall { tries_again: self.job.attempts.is_some(), ..self }
    }

    /// Waits for the lock as a lock call does, and begins a run. Returns `None` if the job is done.
    pub(crate) async fn begin<G: Guard>(
        &self,
        caller: &Caller<'_, G>,
        target: &Arc<Target>,
        timeout: Duration,
    ) -> Result<Option<Run<G>>, Error> {
        match self.take(caller, target, timeout).await? {
            JobState::Due(taken) => self.start(caller.quorum, taken).await.map(Some),
            JobState::Done | JobState::Repeated => Ok(None),
        }
    }

    /// Takes the job's lock, and keeps it only if the job is still to do.
    pub(super) async fn take<G: Guard>(
        &self,
        caller: &Caller<'_, G>,
        target: &Arc<Target>,
        timeout: Duration,
    ) -> Result<JobState<Taken<G>>, Error> {
        let host = &*caller.quorum.host;
        let (deadline, mut restarts) = (host.now() + timeout, 0..MOST_RESTARTS);
        // Hosts that only come to skip the job take no lock, and so are never in each other's way.
        match self.look(caller, target).await {
            Ok(JobState::Done) => return Ok(JobState::Done),
            Ok(JobState::Repeated) => return Ok(JobState::Repeated),
            Err(error) if !error.may_pass() || timeout.is_zero() => return Err(error),
            _ => {}
        }
        loop {
            let guard = caller.take(target, deadline.since(host.now())).await?;
            match self.confirm(caller, guard).await {
                Err(error)
                    if error.may_pass() && host.now() < deadline && restarts.next().is_some() => {}
                taken => return taken,
            }
        }
    }

    /// Reads the record without the lock. A job that is out of attempts is an error, unless its last
    /// attempt may still be under way.
    pub(super) async fn look<G>(
        &self,
        caller: &Caller<'_, G>,
        target: &Arc<Target>,
    ) -> Result<JobState<Due>, Error> {
        let found = self.read(caller, target).await?;
        if let JobState::Due(due) = &found
            && !due.may_be_running()
        {
            self.check_attempts(target, due)?;
        }
        Ok(found)
    }

    async fn read<G>(
        &self,
        caller: &Caller<'_, G>,
        target: &Arc<Target>,
    ) -> Result<JobState<Due>, Error> {
        let Caller { quorum, cancellation, .. } = *caller;
        if let Some(error) = cancellation() {
            return Err(error);
        }
        // The period is judged by the nodes' clocks, so a majority of them must have been read.
        let reached =
            quorum.reach_majority(Cutoff::new(quorum, Moment::NEVER, cancellation), target).await;
        reached.map_err(|error| cancellation().unwrap_or(error))?;
        let record = record::read(quorum, target, is_conclusive, self.job.keep.is_some()).await;
        let (runs, tally) = (&record.runs, &record.votes.tally);
        let [asked, now] = [self.asked, quorum.host.now()].map(|at| quorum.nodes_time(at));
        let is_ours = |line: &Line| line.call == self.id;
        let is_repeated = !self.tries_again && runs.lines.iter().any(is_ours);
        // Even a success needs a majority's answers, because one node may not have heard that the
        // job was forgotten.
        let found = match self.job.due(runs.clone(), asked, now)? {
            _ if !tally.is_majority(tally.yes) => return Err(record.error(quorum, target)),
            None if runs.last_success().is_some_and(is_ours) => JobState::Repeated,
            None => JobState::Done,
            Some(_) if is_repeated => JobState::Repeated,
            Some(due) if record.has_every_run() || self.job.runs_even_if_done => {
                return Ok(JobState::Due(due));
            }
            Some(_) => return Err(record.error(quorum, target)),
        };
        record.write_back(quorum, target, None);
        Ok(found)
    }

    fn check_attempts(&self, target: &Target, due: &Due) -> Result<(), Error> {
        if self.job.attempts.is_none_or(|limit| due.failures < limit) {
            return Ok(());
        }
        let last = due.runs.lines.iter().find(|line| !line.is_interrupted());
        let why = match last.map(|line| (line.reason(), line.state)) {
            Some((Some(reason), _)) => format!(" (the last time: {reason})"),
            Some((None, StoredState::Started(_))) => " (the last run was abandoned)".into(),
            _ => String::new(),
        };
        let times =
            if due.failures == 1 { "once".into() } else { format!("{} times", due.failures) };
        Err(Error::out_of_attempts(format!(
            "job {target} is out of attempts: it has failed {times}{why}. Forget it to give it fresh ones"
        )))
    }

    /// Reads the record under the lock, and releases the lock unless the job is still to do.
    pub(super) async fn confirm<G: Guard>(
        &self,
        caller: &Caller<'_, G>,
        guard: G,
    ) -> Result<JobState<Taken<G>>, Error> {
        let (lease, quorum) = (guard.lease(), caller.quorum);
        let target = &lease.claim.target;
        let found = match self.read(caller, target).await {
            // A run under a lock that is lost might begin beside another, or after its success.
            Ok(JobState::Due(_)) if lease.valid_until(&*quorum.host).is_err() => {
                Err(lease_ran_out(target))
            }
            Ok(JobState::Due(due)) => match self.check_attempts(target, &due) {
                Ok(()) => return Ok(JobState::Due(Taken { guard, due })),
                Err(error) => Err(error),
            },
            Ok(JobState::Done) => Ok(JobState::Done),
            Ok(JobState::Repeated) => Ok(JobState::Repeated),
            Err(error) => Err(error),
        };
        let _ = lease.release(quorum, false).await;
        found
    }

    /// Records the start of the run. It waits for a majority to store that only if attempts are
    /// limited, because then work that kills its process at once must count as an attempt too.
    pub(super) async fn start<G: Guard>(
        &self,
        quorum: &Quorum,
        Taken { guard, due }: Taken<G>,
    ) -> Result<Run<G>, Error> {
        let line = self.line(quorum, &guard, &due);
        let run = Run::new(guard, due.runs, line, self.job.keep());
        if self.job.attempts.is_none() {
            run.post(quorum);
        } else if let Err(error) = run.store(quorum, "the start").await {
            run.post_result(quorum, RunResult::Failure(Some(Reason::NotStarted)));
            let lease = run.guard.lease();
            let _ = lease.release(quorum, false).await;
            return Err(if error.is_lost() { lease_ran_out(&lease.claim.target) } else { error });
        }
        Ok(run)
    }

    fn line(&self, quorum: &Quorum, guard: &impl Guard, due: &Due) -> Line {
        let mut line = Line {
            token: guard.lease().token,
            state: StoredState::Started(guard.lease().claim.id),
            call: self.id,
            asked: due.asked,
            start: quorum.nodes_time(quorum.host.now()),
            rest: quorum.settings.signature.process().to_owned(),
        };
        if let Some(zone) = &due.zone {
            line.set_zone(zone);
        }
        if let Some(length) = self.job.list_length {
            line.set_list_length(length);
        }
        if let Some(keep) = self.job.keep() {
            line.set_keep(keep);
        }
        if due.failures > 0 {
            line.set_failures(due.failures, due.runs.forgotten_token());
        }
        line
    }
}

fn lease_ran_out(target: &Target) -> Error {
    Error::unavailable(format!("cannot begin {target}: its lease ran out first"), Vec::new(), false)
}
