//! One run of a job: look at the record, take the lock, look again, work, and write the result.
//!
//! A success is confirmed only if a majority has it while the lock is still valid, and a run begins
//! only after a read that started once the lock was won. So no run begins after a confirmed success.
//! A record that came with the grants would not do: a node may grant before the success reaches it.

use std::sync::Arc;
use std::time::Duration;

use super::job::Job;
use super::record::{self, is_trusted};
use crate::format::runs::{Line, Runs, State};
use crate::format::target::Target;
use crate::moment::Moment;
use crate::protocol::call::asker::Asker;
use crate::protocol::call::caller::{Caller, Guard};
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::pause;
use crate::protocol::vote::round::Round;

/// How often a call that waits starts again because the nodes failed just after they had granted.
const MOST_RESTARTS: u32 = 3;
/// The pause before a result that was not confirmed is written again.
const REWRITE: Duration = Duration::from_millis(100);

/// One call of `begin`, or one `once_each`.
#[derive(Clone, Copy)]
pub(crate) struct Attempt {
    job: Job,
    id: u64,
    asked: Moment,
}

/// The lock of a job that is still to do.
pub(super) struct Taken<G> {
    pub(super) guard: G,
    runs: Runs,
}

/// A run that has begun.
pub(crate) struct Run<G> {
    pub(crate) guard: G,
    /// The record as it was, which goes with the result to any node that has lost it meanwhile.
    earlier: Runs,
    line: Line,
    keep: Duration,
}

impl Attempt {
    pub(crate) fn new(quorum: &Quorum, job: Job) -> Attempt {
        Attempt { job, id: quorum.host.new_id().as_u128() as u64, asked: quorum.host.now() }
    }

    /// Waits for the lock as a lock call does. `None` if the job is done.
    pub(crate) async fn begin<G: Guard>(
        &self,
        caller: &Caller<'_, G>,
        target: &Arc<Target>,
        timeout: Duration,
    ) -> Result<Option<Run<G>>, Error> {
        let taken = self.take(caller, target, timeout).await?;
        Ok(taken.map(|taken| self.start(caller.quorum, taken)))
    }

    pub(super) async fn take<G: Guard>(
        &self,
        caller: &Caller<'_, G>,
        target: &Arc<Target>,
        timeout: Duration,
    ) -> Result<Option<Taken<G>>, Error> {
        let host = &*caller.quorum.host;
        let (deadline, mut restarts) = (host.now() + timeout, 0..MOST_RESTARTS);
        // Hosts that only come to skip the job take no lock, and so are never in each other's way.
        match self.if_due(caller, target).await {
            Ok(None) => return Ok(None),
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

    /// The record, or `None` if it shows that this call has nothing to do.
    pub(super) async fn if_due<G>(
        &self,
        caller: &Caller<'_, G>,
        target: &Arc<Target>,
    ) -> Result<Option<Runs>, Error> {
        let Caller { quorum, cancellation, .. } = *caller;
        cancellation().map_or(Ok(()), Err)?;
        // The period is by the nodes' clocks.
        let reached =
            Asker { quorum, deadline: Moment::NEVER, cancellation }.reach_majority(target).await;
        reached.map_err(|error| cancellation().unwrap_or(error))?;
        let record = record::read(quorum, target, is_trusted).await;
        let was_offered = record.runs.0.iter().any(|line| line.call == self.id);
        if was_offered || self.job.is_done(&record.runs, quorum.nodes_time(self.asked)) {
            record.write_back(quorum, target, None);
            return Ok(None);
        }
        let tally = &record.votes.tally;
        match tally.is_majority(tally.yes) && (self.job.is_repeated || tally.has_whole_record()) {
            true => Ok(Some(record.runs)),
            false => Err(record.error(quorum, target)),
        }
    }

    /// Reads the record under the lock, and releases that unless the job is still to do.
    pub(super) async fn confirm<G: Guard>(
        &self,
        caller: &Caller<'_, G>,
        guard: G,
    ) -> Result<Option<Taken<G>>, Error> {
        let lease = guard.lease();
        let read = self.if_due(caller, &lease.claim.target).await;
        // A run under a lock that is lost might begin beside another, or after its success.
        let lapse = || {
            let what = format!("cannot begin {}: its lease ran out first", lease.claim.target);
            Error::unavailable(what, Vec::new(), false)
        };
        match read {
            Ok(Some(runs)) if lease.valid_until(&*caller.quorum.host).is_ok() => {
                Ok(Some(Taken { guard, runs }))
            }
            read => {
                let _ = lease.release(caller.quorum, false).await;
                read?.map_or(Ok(None), |_| Err(lapse()))
            }
        }
    }

    /// Puts the run on record, and does not wait for that.
    pub(super) fn start<G: Guard>(
        &self,
        quorum: &Quorum,
        Taken { guard, runs }: Taken<G>,
    ) -> Run<G> {
        let line = Line {
            token: guard.lease().token,
            state: State::Started(guard.lease().claim.id),
            call: self.id,
            asked: quorum.nodes_time(self.asked),
            start: quorum.nodes_time(quorum.host.now()),
            process: quorum.settings.signature.process().to_owned(),
        };
        let run = Run { guard, earlier: runs, line, keep: self.job.keep() };
        run.write(quorum, run.line.state, None);
        run
    }
}

impl<G: Guard> Run<G> {
    fn write(&self, quorum: &Quorum, state: State, round: Option<&Arc<Round>>) {
        let (mut runs, until) = (self.earlier.clone(), quorum.host.now() + self.keep);
        runs.add([Line { state, ..self.line.clone() }]);
        record::write(
            quorum,
            quorum.everyone(),
            &self.guard.lease().claim.target,
            &runs,
            until,
            round,
        );
    }

    fn end(&self, quorum: &Quorum) -> Duration {
        quorum.nodes_time(quorum.host.now()).max(self.line.start)
    }

    /// Records a failure, and does not wait. On each node the release comes no sooner.
    pub(crate) fn post_failure(&self, quorum: &Quorum) {
        self.write(quorum, State::Failed(self.end(quorum), None), None);
    }

    /// Gives a majority the result, and rides out an outage for that. It leaves the lock as it is.
    ///
    /// Work that outlasted its lock is put on record too, and then the loss is the error.
    pub(crate) async fn finish(
        &self,
        quorum: &Quorum,
        has_succeeded: bool,
        status: Option<i32>,
    ) -> Result<(), Error> {
        let (host, lease, end) = (&*quorum.host, self.guard.lease(), self.end(quorum));
        let state =
            if has_succeeded { State::Succeeded(end, status) } else { State::Failed(end, status) };
        let give_up_at = host.now() + quorum.settings.outage_timeout;
        loop {
            let round = quorum.round_since(Moment::NEVER);
            self.write(quorum, state, Some(&round));
            let deadline = host.now() + quorum.settings.patience();
            let votes = round.wait(host, |tally| tally.reached().is_some(), deadline).await;
            let held = lease.valid_until(host).map(drop);
            if votes.tally.reached() == Some(true) {
                return held;
            }
            let what = format!("cannot record the result of {}", lease.claim.target);
            let error = quorum.unavailable(&what, quorum.causes(&votes));
            if held.is_err() || !error.may_pass() || host.now() >= give_up_at {
                return held.and(Err(error));
            }
            pause(host, REWRITE, || false).await;
        }
    }
}
