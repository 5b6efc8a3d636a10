//! A job's past runs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::record;
use crate::format::holder::Process;
use crate::format::runs::{Line, State};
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
}

/// One run in a [`History`]. The getters do not escape control characters.
#[derive(Clone, Debug)]
pub struct PastRun {
    line: Line,
    process: Process,
    state: RunState,
}

/// What has become of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RunState {
    /// It holds the lock.
    Running,
    /// It said that it had succeeded.
    Succeeded,
    /// It was dropped, or ended with an exit status other than 0.
    Failed,
    /// Its lock ended with no result on record, as when its process is killed.
    Abandoned,
}

pub(crate) async fn history(quorum: &Quorum, target: &Arc<Target>) -> Result<History, Error> {
    let read = async || {
        let record = record::read(quorum, target, |tally| {
            tally.is_majority(tally.yes) || tally.is_complete()
        })
        .await;
        match record.votes.tally.reached() {
            Some(true) => Ok(record.runs.0),
            _ => Err(record.error(quorum, target)),
        }
    };
    let (mut lines, mut gone) = (read().await?, u64::MAX);
    if let Some(&Line { token, state: State::Started(id), .. }) = lines.first() {
        let holds = |status: Status| {
            status.holders().iter().any(|holder| holder.value().is_some_and(|value| value.id == id))
        };
        // A run whose lock has gone may have ended since the first read, and another may have begun.
        (lines, gone) = match holds(look(quorum, &target.names[0]).await?) {
            true => (lines, 0),
            false => (read().await?, token),
        };
    }
    let past = |(position, line): (usize, Line)| {
        let state = match line.state {
            State::Succeeded(..) => RunState::Succeeded,
            State::Failed(..) => RunState::Failed,
            State::Started(_) if position == 0 && line.token > gone => RunState::Running,
            State::Started(_) => RunState::Abandoned,
        };
        Some(PastRun { process: line.process()?, line, state })
    };
    Ok(History {
        name: target.names[0].name().to_vec(),
        runs: lines.into_iter().enumerate().filter_map(past).collect(),
        read_at: SystemTime::UNIX_EPOCH + quorum.nodes_time(quorum.host.now()),
    })
}

impl History {
    /// The job's name, without the prefix.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// The runs, newest first. There are none if it has never run, or its record has expired.
    pub fn runs(&self) -> &[PastRun] {
        &self.runs
    }

    /// The newest run that succeeded.
    pub fn last_success(&self) -> Option<&PastRun> {
        self.runs.iter().find(|run| run.state == RunState::Succeeded)
    }

    /// How long before this was read that run ended.
    pub fn since_last_success(&self) -> Option<Duration> {
        Some(self.read_at.duration_since(self.last_success()?.ended()?).unwrap_or_default())
    }

    /// Whether a run succeeded at most `max_age` before this was read.
    pub fn has_succeeded_within(&self, max_age: Duration) -> bool {
        self.since_last_success().is_some_and(|age| age <= max_age)
    }
}

impl PastRun {
    /// What has become of it.
    pub fn state(&self) -> RunState {
        self.state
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

    /// What it gave to [`Run::finish`](crate::Run::finish), if it ended in that way.
    pub fn exit_status(&self) -> Option<i32> {
        self.result()?.1
    }

    fn result(&self) -> Option<(Duration, Option<i32>)> {
        match self.line.state {
            State::Started(_) => None,
            State::Failed(end, status) | State::Succeeded(end, status) => Some((end, status)),
        }
    }
}
