//! A job's past runs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::job::FAR_AHEAD;
use super::record::{self, Record, is_conclusive};
use crate::format::holder::Process;
use crate::format::reason::Reason;
use crate::format::run::{Line, StoredState};
use crate::format::runs::Runs;
use crate::format::target::Target;
use crate::protocol::error::Error;
use crate::protocol::look::look;
use crate::protocol::quorum::Quorum;
use crate::protocol::status::Status;

/// What is on record of a job: its last 20 runs, and its last success if that is older.
///
/// Calls that found the job done are not in it. All its times are by the nodes' clocks.
#[derive(Clone, Debug)]
pub struct History {
    name: Vec<u8>,
    runs: Vec<PastRun>,
    read_at: SystemTime,
    failed_attempts: u32,
    record: Runs,
}

/// One run in a [`History`]. The getters do not escape control characters.
#[derive(Clone, Debug)]
pub struct PastRun {
    line: Line,
    process: Process,
    state: RunState,
    reason: Option<Reason>,
    is_forgotten: bool,
}

/// What has become of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RunState {
    /// It holds the lock.
    Running,
    /// It said that it had succeeded.
    Succeeded,
    /// It was dropped, or said that it had failed. See [`PastRun::reason`].
    Failed,
    /// Its lock ended with no result on record, as when its process is killed.
    Abandoned,
    /// It was told to stop, so its work may be half done. It does not count as an attempt.
    Interrupted,
}

/// Reads the record, and finds out whether its newest run is under way.
async fn read_with_liveness(
    quorum: &Quorum,
    target: &Arc<Target>,
) -> Result<(Record, bool), Error> {
    let read = async || {
        let record = record::read(quorum, target, is_conclusive, false).await;
        match record.votes.tally.has_majority() {
            Some(true) => Ok(record),
            _ => Err(record.error(quorum, target)),
        }
    };
    let started = |record: &Record| record.runs.lines.first()?.holder();
    let record = read().await?;
    let Some(id) = started(&record) else { return Ok((record, false)) };
    let holds = |status: Status| {
        status.holders().iter().any(|holder| holder.value().is_some_and(|value| value.id == id))
    };
    if holds(look(quorum, &target.names[0]).await?) {
        return Ok((record, true));
    }
    // A run whose lock has gone may have ended since the first read, and another may have begun.
    let again = read().await?;
    let is_running =
        started(&again).is_some() && again.runs.newest_token() > record.runs.newest_token();
    Ok((again, is_running))
}

pub(crate) async fn history(quorum: &Quorum, target: &Arc<Target>) -> Result<History, Error> {
    let (Record { runs: record, .. }, is_running) = read_with_liveness(quorum, target).await?;
    let past = |(position, line): (usize, &Line)| {
        let state = match line.state {
            StoredState::Succeeded(..) => RunState::Succeeded,
            StoredState::Failed(..) if line.is_interrupted() => RunState::Interrupted,
            StoredState::Failed(..) => RunState::Failed,
            StoredState::Started(_) if position == 0 && is_running => RunState::Running,
            StoredState::Started(_) => RunState::Abandoned,
        };
        let is_forgotten = state != RunState::Running && record.is_forgotten(line);
        let (process, reason) = (line.process()?, line.reason());
        Some(PastRun { process, line: line.clone(), state, reason, is_forgotten })
    };
    // We do not know the job's period here, so we take the count that the newest run has recorded.
    let failures = record.failures(|line| line.token == record.newest_token());
    Ok(History {
        name: target.names[0].name().to_vec(),
        runs: record.lines.iter().enumerate().filter_map(past).collect(),
        read_at: SystemTime::UNIX_EPOCH + quorum.nodes_time(quorum.host.now()),
        failed_attempts: failures.saturating_sub(is_running.into()),
        record,
    })
}

impl History {
    /// The job's name, without the prefix.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// The runs, newest first. There are none if it has never run, or its `keep` is over.
    pub fn runs(&self) -> &[PastRun] {
        &self.runs
    }

    /// The newest run that succeeded. There is none if that has been [forgotten](crate::Client::forget),
    /// or lies over an hour in the future because the nodes' clocks were wrong.
    pub fn last_success(&self) -> Option<&PastRun> {
        let success = self.runs.iter().find(|run| run.state == RunState::Succeeded);
        success.filter(|run| !run.is_forgotten && run.started() <= self.read_at + FAR_AHEAD)
    }

    /// How long before this was read that run ended.
    pub fn since_last_success(&self) -> Option<Duration> {
        Some(self.read_at.duration_since(self.last_success()?.ended()?).unwrap_or_default())
    }

    /// Whether a run succeeded at most `max_age` before this was read.
    pub fn has_succeeded_within(&self, max_age: Duration) -> bool {
        self.since_last_success().is_some_and(|age| age <= max_age)
    }

    /// How many runs have failed or were abandoned since the last success or forgetting, within the
    /// period of the newest run.
    pub fn failed_attempts(&self) -> u32 {
        self.failed_attempts
    }

    /// The [checkpoint](crate::Run::checkpoint) of the newest run, unless that has succeeded.
    pub fn checkpoint(&self) -> Option<&str> {
        self.record.checkpoint.as_ref().map(|checkpoint| &*checkpoint.text)
    }

    /// The time zone whose calendar the job follows.
    pub fn time_zone(&self) -> Option<&str> {
        self.record.zone()
    }

    /// The name of its [list](crate::OnceEach::named), if the job is an item of one.
    pub fn list(&self) -> Option<&[u8]> {
        self.name.get(..self.record.lines.first()?.list_length()?)
    }

    /// The bytes of the job's name and its record's text. A server needs some more to store them.
    pub fn stored_bytes(&self) -> usize {
        self.name.len() + self.record.write().len()
    }
}

impl PastRun {
    /// What has become of it.
    pub fn state(&self) -> RunState {
        self.state
    }

    /// Why it failed or was interrupted, if that is known.
    pub fn reason(&self) -> Option<&Reason> {
        self.reason.as_ref()
    }

    /// Whether it no longer counts, because the job was [forgotten](crate::Client::forget) afterwards.
    pub fn is_forgotten(&self) -> bool {
        self.is_forgotten
    }

    /// The token of its lock.
    pub fn fencing_token(&self) -> u64 {
        self.line.token
    }

    /// The name of the host that it ran on.
    pub fn host(&self) -> &str {
        &self.process.host
    }

    /// The id of the process that held its lock.
    pub fn pid(&self) -> u32 {
        self.process.pid
    }

    /// When it began.
    pub fn started(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.line.start
    }

    /// When it succeeded or failed.
    pub fn ended(&self) -> Option<SystemTime> {
        Some(SystemTime::UNIX_EPOCH + self.result()?.0)
    }

    /// The exit status of its program, or the one that `qlock` gives for its [reason](PastRun::reason).
    pub fn exit_status(&self) -> Option<i32> {
        self.result()?.1
    }

    fn result(&self) -> Option<(Duration, Option<i32>)> {
        match self.line.state {
            StoredState::Started(_) => None,
            StoredState::Failed(end, status) | StoredState::Succeeded(end, status) => {
                Some((end, status))
            }
        }
    }
}
