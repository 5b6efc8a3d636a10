//! What has truly become of one job, and the promises that its runs, skips and refusals must keep.

use std::rc::Rc;
use std::time::Duration;

use crate::dice::ms;
use crate::executor::{NEVER, now};
use crate::format::run::Line;
use crate::format::runs::{Forgotten, Runs};
use crate::process::Process;
use crate::protocol::lease::held::Lease;
use crate::protocol::once::job::Job;

/// The length of a period. In the calendar, each zone's periods begin at another time.
pub const PERIOD: Duration = Duration::from_secs(3);
const EARLY: Duration = Duration::from_millis(300);
const HOUR: Duration = Duration::from_secs(3600);

/// The promise that is broken, and how.
pub type Breach = Result<(), (&'static str, String)>;

#[derive(Default)]
pub struct Ledger {
    /// The holder of its last run.
    holder: Option<(Rc<Process>, Rc<Lease>)>,
    /// In the order in which they began.
    pub runs: Vec<PastRun>,
    pub forgettings: Vec<Forgetting>,
    /// For each call that may have put a run on record, by when it had done so.
    pub calls: Vec<Option<Duration>>,
}

pub struct PastRun {
    pub line: Line,
    /// When its call began.
    pub called: Duration,
    /// Whether it has done the work, confirmed or not.
    pub has_worked: bool,
    pub is_interrupted: bool,
    /// When its success began to be written, and when that was confirmed.
    pub succeeded: Option<(Duration, Duration)>,
    /// Whether any of its writes was confirmed.
    pub is_on_record: bool,
    /// The checkpoint that it found, or its last one that was confirmed.
    pub checkpoint: Option<Mark>,
}

/// A checkpoint: the token of the run that wrote it, and its number in that run.
pub type Mark = (u64, u64);

pub struct Forgetting {
    pub process: Rc<Process>,
    pub began: Duration,
    pub ended: Duration,
    pub is_confirmed: bool,
}

/// The period of a start at `time` by the nodes' clocks. A zone's name is its offset in ms.
pub fn period(job: &Job, zone: Option<&str>, time: Duration) -> u128 {
    let offset = ms(zone.map_or(0, |zone| zone.parse().expect("it is a number")));
    job.schedule.as_ref().map_or(0, |_| (time + EARLY + offset).as_millis() / PERIOD.as_millis())
}

fn promise(name: &'static str, holds: bool, how: impl FnOnce() -> String) -> Breach {
    if holds { Ok(()) } else { Err((name, how())) }
}

impl Ledger {
    /// What every node has forgotten promises nothing more. `left` is what they have between them.
    pub fn note_loss(&mut self, left: &Runs) {
        for run in &mut self.runs {
            let line = left.lines.iter().find(|line| line.token == run.line.token);
            let number = left.checkpoint.as_ref().filter(|it| it.token == run.line.token);
            let wanted = run.checkpoint.filter(|(token, _)| *token == run.line.token);
            run.succeeded = run.succeeded.filter(|_| line.is_some_and(Line::is_success));
            run.is_on_record &=
                line.is_some() && number.map(|it| it.number) >= wanted.map(|it| it.1);
        }
        let has_mark = |run: &PastRun| {
            left.forgotten >= Some(Forgotten { token: run.line.token, had_ended: true })
        };
        for forgetting in &mut self.forgettings {
            let mut earlier = self.runs.iter().filter(|run| run.called <= forgetting.ended);
            forgetting.is_confirmed &= earlier.next_back().is_some_and(has_mark);
        }
    }

    /// Whether anyone may have read the record in order to forget it, at `time` or later.
    fn may_be_forgotten_since(&mut self, time: Duration) -> bool {
        for open in self.forgettings.iter_mut().filter(|it| it.process.life.is_killed.get()) {
            open.ended = open.ended.min(now());
        }
        self.forgettings.iter().any(|forgetting| forgetting.ended >= time)
    }

    /// The last forgetting that was confirmed before `time`.
    pub fn forgotten_before(&self, time: Duration) -> Option<&Forgetting> {
        self.forgettings.iter().rfind(|it| it.is_confirmed && it.ended < time)
    }

    /// Checks a run that has just begun, and adds it.
    pub fn start(&mut self, job: &Job, holder: (Rc<Process>, Rc<Lease>), run: PastRun) -> Breach {
        let is_at_work = |(process, lease): (Rc<Process>, Rc<Lease>)| {
            !process.life.is_killed.get() && !lease.remaining(&*process.host).is_zero()
        };
        let is_alone = !self.holder.replace(holder).is_some_and(is_at_work);
        let checked = promise("exclusion", is_alone, || "has two runs at once".into())
            .and(self.check_once(job, &run.line))
            .and(self.check_attempts(job, &run.line))
            .and(self.check_resumption(job, &run));
        self.runs.push(run);
        checked
    }

    fn check_once(&mut self, job: &Job, new: &Line) -> Breach {
        // Of a periodic job only the newest success counts.
        let counts =
            |run: &&PastRun| run.succeeded.is_some() || (run.has_worked && job.schedule.is_some());
        let Some(PastRun { line, succeeded: Some((at, _)), .. }) = self.runs.iter().rfind(counts)
        else {
            return Ok(());
        };
        let (old, at) = (line.clone(), *at);
        let is_due = period(job, old.zone(), new.asked) > period(job, old.zone(), old.asked)
            || (job.schedule.is_some() && old.asked + ms(1000) > new.start + HOUR)
            || now() + ms(200) >= at + job.keep.unwrap_or(NEVER / 2)
            || self.may_be_forgotten_since(at);
        promise("once", is_due, || format!("runs again, {:?} after its success", now() - at))
    }

    fn check_attempts(&mut self, job: &Job, new: &Line) -> Breach {
        let in_period = |run: &&PastRun| {
            period(job, new.zone(), run.line.asked) == period(job, new.zone(), new.asked)
        };
        let recent = self.runs.iter().rev().take_while(|run| !run.has_worked && in_period(run));
        let failed = recent.filter(|run| run.is_on_record && !run.is_interrupted);
        let mut failed: Vec<_> = failed.map(|run| run.called).collect();
        failed.retain(|called| !self.may_be_forgotten_since(*called));
        let is_allowed = job.attempts.is_none_or(|limit| failed.len() < limit as usize);
        promise("attempts", is_allowed, || format!("runs after {} failures", failed.len()))
    }

    /// It goes on from what the last run on record had confirmed, or from something later.
    fn check_resumption(&self, job: &Job, new: &PastRun) -> Breach {
        let Some(at) = self.runs.iter().rposition(|run| run.is_on_record) else { return Ok(()) };
        let (last, since) = (&self.runs[at], &self.runs[at..]);
        let number = |run: &PastRun| period(job, new.line.zone(), run.line.asked);
        let is_cleared = last.succeeded.is_some() || number(last) != number(new);
        let may_be_cleared = since.iter().any(|run| run.has_worked || number(run) != number(new));
        let is_right = match new.checkpoint {
            Some((token, _)) if token > last.line.token => true,
            None => is_cleared || may_be_cleared || last.checkpoint.is_none(),
            Some(_) if is_cleared => false,
            found => {
                found == last.checkpoint || found > last.checkpoint.max(Some((last.line.token, 0)))
            }
        };
        promise("checkpoints", is_right || job.keep.is_some(), || {
            format!("resumes at {:?}, and not at {:?}", new.checkpoint, last.checkpoint)
        })
    }

    /// Checks a skip by a call that began at `called`, between these two times by the nodes' clocks.
    pub fn check_skip(&self, job: &Job, called: Duration, times: [Duration; 2]) -> Breach {
        let is_of_period = |run: &&PastRun| {
            let number = |time| period(job, run.line.zone(), time);
            job.schedule.is_none()
                || (number(run.line.asked) >= number(times[0]) && run.line.asked <= times[1] + HOUR)
        };
        let mut done =
            self.runs.iter().filter(|run| run.has_worked).filter(is_of_period).peekable();
        promise("no job is missed", done.peek().is_some(), || {
            "is skipped, and is not done".into()
        })?;
        let forgotten_at = self.forgotten_before(called).map_or(Duration::ZERO, |it| it.began);
        let stands =
            |run: &PastRun| run.succeeded.is_none_or(|(_, confirmed)| confirmed >= forgotten_at);
        promise("forgetting", done.any(stands), || {
            "is skipped for a success that was forgotten".into()
        })
    }

    /// Checks that a call which began at `called` is rightly refused for want of attempts.
    pub fn check_refusal(&self, job: &Job, called: Duration) -> Breach {
        let forgetting = self.forgotten_before(called);
        let since = forgetting.map_or(Duration::ZERO, |it| it.began);
        let runs = self.calls.iter().flatten().filter(|ended| **ended >= since).count();
        let is_right = job.attempts.is_some_and(|limit| runs >= limit as usize);
        promise("forgetting", is_right, || format!("is out of attempts after {runs} runs"))
    }
}
