//! One worker's way through a list of jobs that other workers may be working on too.
//!
//! | a name is | in | what comes next |
//! |---|---|---|
//! | Untried | the list, or `untried` | Taken, if its job is due and its lock is free. Passed, if another worker has it. Spared, if it needs no run. Refused, on an error that will last. |
//! | Taken | `taken` | It is offered as a run. Untried, if it has waited too long and is given back. Passed, if its lock is lost first. |
//! | Passed | `passed` | It is tried again once no name is untried. If that does not help, the worker waits in its queue. |
//! | Spared | `spared` | It is only counted |
//! | Refused | `refused` | Its error is given to the caller |

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::begin::{JobState, OnceCall, Taken};
use super::run::Run;
use crate::format::target::Target;
use crate::moment::Moment;
use crate::protocol::call::caller::{Caller, Guard};
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::{WINDOW, join};

/// A worker takes at most this many names ahead, unless its caller asks for more at once.
const MOST_AHEAD: usize = 512;
/// A worker with nothing else to do waits this long for one name, before it looks at the others
/// again.
const TURN: Duration = Duration::from_millis(250);
/// Names that were taken ahead are given back, so that other workers can have them, once they have
/// waited this long plus eight times what it took to take them.
const STALE: Duration = Duration::from_millis(50);

pub(crate) type Names<'a> = &'a mut dyn Iterator<Item = Result<Arc<Target>, Error>>;

/// What has come of one step through the list.
pub(crate) enum Step<G> {
    /// These runs have begun. There may be none, and the caller then takes another step.
    Runs(Vec<Run<G>>),
    /// One name cannot be run, and the rest go on. A bad name has no target.
    Refused(Option<Arc<Target>>, Error),
    /// Nothing more can be run.
    Stopped(Error),
    /// No name is left for now.
    Exhausted,
}

/// How many names needed no run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spared {
    /// Other workers have done this many.
    pub(crate) done: u64,
    /// This many came twice in the list.
    pub(crate) repeated: u64,
}

/// The last time that names were taken, from which a worker judges how many to take next.
struct LastTake {
    at: Moment,
    /// How long it took to take them.
    cost: Duration,
    /// How many of them have been offered as runs since.
    offered: usize,
}

/// One worker's progress through a list. It takes the locks of several names ahead, so that quick
/// items share their round trips.
pub(crate) struct Each<G> {
    call: OnceCall,
    /// The names to try before the rest of the list.
    untried: VecDeque<Arc<Target>>,
    /// The names that other workers had when they were tried.
    passed: VecDeque<Arc<Target>>,
    /// How many of those have been tried again since the last wait.
    tried_again: usize,
    taken: VecDeque<Taken<G>>,
    refused: VecDeque<(Option<Arc<Target>>, Error)>,
    pub(crate) spared: Spared,
    /// How many names to take ahead.
    ahead: usize,
    /// How many names to try at once, at the least.
    page_size: usize,
    last_take: LastTake,
    /// Whether a name has failed for a cause that may pass, so that the next step waits for the
    /// nodes.
    is_outage: bool,
    is_stopped: bool,
}

impl<G: Guard> Each<G> {
    pub(crate) fn new(call: OnceCall) -> Each<G> {
        Each {
            call,
            untried: VecDeque::new(),
            passed: VecDeque::new(),
            tried_again: 0,
            taken: VecDeque::new(),
            refused: VecDeque::new(),
            spared: Spared::default(),
            ahead: 1,
            page_size: 1,
            last_take: LastTake { at: Moment::ORIGIN, cost: Duration::ZERO, offered: 0 },
            is_outage: false,
            is_stopped: false,
        }
    }

    /// Returns from one to `most` runs, or `None` at the end of the list. It waits only while it
    /// has none to give.
    pub(crate) async fn next(
        &mut self,
        caller: &Caller<'_, G>,
        names: Names<'_>,
        most: usize,
    ) -> Option<Result<Vec<Run<G>>, Error>> {
        loop {
            match self.step(caller, names, most).await {
                Step::Runs(runs) if runs.is_empty() => {}
                Step::Runs(runs) => return Some(Ok(runs)),
                Step::Refused(_, error) | Step::Stopped(error) => return Some(Err(error)),
                Step::Exhausted => return None,
            }
        }
    }

    /// This is like `next`, but it waits at most one `TURN` for a name that another worker has.
    pub(crate) async fn step(
        &mut self,
        caller: &Caller<'_, G>,
        names: Names<'_>,
        most: usize,
    ) -> Step<G> {
        let (quorum, most) = (caller.quorum, most.clamp(1, WINDOW));
        self.keep_pace(quorum);
        if self.is_stopped {
            return Step::Exhausted;
        } else if let Some(error) = (caller.cancellation)() {
            return self.stop(quorum, error);
        } else if let Some((name, error)) = self.refused.pop_front() {
            return Step::Refused(name, error);
        } else if !self.taken.is_empty() {
            return Step::Runs(self.offer(quorum, most).await);
        }
        let began = quorum.host.now();
        let had_more = self.take_more(caller, names, self.ahead.max(most)).await;
        self.last_take =
            LastTake { at: quorum.host.now(), cost: quorum.host.now().since(began), offered: 0 };
        match had_more {
            Ok(true) => Step::Runs(Vec::new()),
            Ok(false) => Step::Exhausted,
            Err(error) => self.stop(quorum, error),
        }
    }

    /// Notes a name whose run has failed, to be tried again when the rest of the list is done.
    pub(crate) fn put_off(&mut self, name: Arc<Target>) {
        self.passed.push_back(name);
    }

    /// Whether another worker has done the job by now.
    pub(crate) async fn is_done(&self, caller: &Caller<'_, G>, name: &Arc<Target>) -> bool {
        matches!(self.call.look(caller, name).await, Ok(JobState::Done))
    }

    /// Releases the names that were taken and not offered, and waits for that.
    pub(crate) async fn close(&mut self, quorum: &Quorum) {
        join(self.taken.iter().map(|taken| taken.guard.lease().release(quorum, false))).await;
        self.taken.clear();
    }

    /// Releases the taken names from position `first` on, to be tried again.
    fn give_back(&mut self, quorum: &Quorum, first: usize) {
        for Taken { guard, .. } in self.taken.drain(first.min(self.taken.len())..).rev() {
            guard.lease().post_release(quorum, false);
            self.untried.push_front(Arc::clone(&guard.lease().claim.target));
        }
    }

    fn stop(&mut self, quorum: &Quorum, error: Error) -> Step<G> {
        self.give_back(quorum, 0);
        self.is_stopped = true;
        Step::Stopped(error)
    }

    /// Adjusts how many names are taken ahead, and gives back those that have waited too long. The
    /// aim is to take as much work as lasts twice the time that taking it costs.
    pub(crate) fn keep_pace(&mut self, quorum: &Quorum) {
        let LastTake { at: taken_at, cost, offered } = self.last_take;
        let worked = quorum.host.now().since(taken_at);
        if offered > 0 && (self.taken.is_empty() || worked > STALE + 8 * cost) {
            let fits = (2 * cost).as_nanos() * offered as u128 / worked.as_nanos().max(1);
            self.ahead = fits.clamp(1, (4 * offered).min(MOST_AHEAD) as u128) as usize;
            self.give_back(quorum, 0);
            self.last_take.offered = 0;
        }
    }

    /// Begins the runs of up to `most` taken names.
    async fn offer(&mut self, quorum: &Quorum, most: usize) -> Vec<Run<G>> {
        let mut valid = Vec::new();
        while valid.len() < most
            && let Some(taken) = self.taken.pop_front()
        {
            let lease = taken.guard.lease();
            let name = Arc::clone(&lease.claim.target);
            if lease.valid_until(&*quorum.host).is_ok() {
                valid.push((name, taken));
            } else {
                lease.post_release(quorum, false);
                self.passed.push_back(name);
            }
        }
        let (call, mut runs) = (&self.call, Vec::new());
        let start = async |(name, taken)| (name, call.start(quorum, taken).await);
        for (name, run) in join(valid.into_iter().map(start)).await {
            match run {
                Ok(run) => runs.push(run),
                Err(error) => self.set_aside(name, error),
            }
        }
        self.last_take.offered += runs.len();
        runs
    }

    /// Tries for the next names of the list. At its end, it returns to those that it passed over.
    /// It tells whether there was any name left to try.
    async fn take_more(
        &mut self,
        caller: &Caller<'_, G>,
        names: Names<'_>,
        wanted: usize,
    ) -> Result<bool, Error> {
        if self.is_outage {
            return self.wait(caller, caller.quorum.settings.outage_timeout).await;
        }
        let count = self.page_size.max(wanted);
        let mut page: Vec<_> = self.untried.drain(..count.min(self.untried.len())).collect();
        for name in names.take(count - page.len()) {
            match name {
                Ok(name) => page.push(name),
                Err(error) => self.refused.push_back((None, error)),
            }
        }
        let is_return = page.is_empty() && self.refused.is_empty();
        if is_return && self.tried_again >= self.passed.len() {
            return self.wait(caller, TURN).await;
        } else if is_return {
            page.extend(self.passed.drain(..count.min(self.passed.len())));
            self.tried_again += page.len();
        }
        let (mut seen, size) = (BTreeSet::new(), page.len());
        page.retain(|name| seen.insert(name.names[0].bytes.clone()));
        self.spared.repeated += (size - page.len()) as u64;
        self.try_for(caller, page, is_return).await;
        self.give_back(caller.quorum, wanted);
        // The page doubles while it yields nothing, so that a long stretch of names that are done
        // or busy is crossed quickly.
        self.page_size = if self.taken.is_empty() { (2 * count).min(MOST_AHEAD) } else { 1 };
        Ok(true)
    }

    /// Tries to take the names of `page`, which `is_return` if they were passed over before. That
    /// needs three round trips however many they are: for the records, the locks, and the records
    /// again.
    async fn try_for(&mut self, caller: &Caller<'_, G>, page: Vec<Arc<Target>>, is_return: bool) {
        let (mut free, mut won) = (Vec::new(), Vec::new());
        let records = join(page.iter().map(|name| self.call.look(caller, name))).await;
        for (name, record) in page.into_iter().zip(records) {
            match self.if_due(&name, record) {
                Some(due) if due.may_be_running() && !is_return => self.passed.push_back(name),
                Some(_) => free.push(name),
                None => {}
            }
        }
        let guards = join(free.iter().map(|name| caller.take(name, Duration::ZERO))).await;
        for (name, guard) in free.into_iter().zip(guards) {
            match guard {
                Ok(guard) => won.push((name, guard)),
                Err(error) => self.set_aside(name, error),
            }
        }
        let call = &self.call;
        let confirm = async |(name, guard)| (name, call.confirm(caller, guard).await);
        for (name, found) in join(won.into_iter().map(confirm)).await {
            let taken = self.if_due(&name, found);
            self.taken.extend(taken);
        }
    }

    /// Returns what was found if the job is due. Otherwise it counts the name, or sets it aside.
    fn if_due<T>(&mut self, name: &Arc<Target>, found: Result<JobState<T>, Error>) -> Option<T> {
        match found {
            Ok(JobState::Due(due)) => return Some(due),
            Ok(JobState::Done) => self.spared.done += 1,
            Ok(JobState::Repeated) => self.spared.repeated += 1,
            Err(error) => self.set_aside(Arc::clone(name), error),
        }
        None
    }

    fn set_aside(&mut self, name: Arc<Target>, error: Error) {
        if error.is_busy() {
            self.passed.push_back(name);
        } else if error.may_pass() {
            self.is_outage = true;
            self.untried.push_back(name);
        } else {
            self.refused.push_back((Some(name), error));
        }
    }

    /// Waits in the queue for one name, and returns whether any was left. The wait also rides out
    /// an outage, or fails if that lasts.
    async fn wait(&mut self, caller: &Caller<'_, G>, timeout: Duration) -> Result<bool, Error> {
        let Some(name) = self.untried.pop_front().or_else(|| self.passed.pop_front()) else {
            return Ok(false);
        };
        let was_outage = std::mem::take(&mut self.is_outage);
        self.tried_again = 0;
        match self.call.take(caller, &name, timeout.max(TURN)).await {
            Err(error) if was_outage && error.is_unavailable() => return Err(error),
            found => {
                let taken = self.if_due(&name, found);
                self.taken.extend(taken);
            }
        }
        Ok(true)
    }
}
