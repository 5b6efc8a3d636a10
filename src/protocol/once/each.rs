//! One worker's way through a list that others work on too.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::run::{Attempt, Run, Taken};
use crate::format::runs::{Runs, State};
use crate::format::target::Target;
use crate::moment::Moment;
use crate::protocol::call::caller::{Caller, Guard};
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;
use crate::protocol::time::{WINDOW, join};

/// The most names that are taken ahead unasked.
const MOST_AHEAD: usize = 512;
/// How long a worker with nothing else to do waits for one name, before it looks at the others again.
const TURN: Duration = Duration::from_millis(250);
/// Names that were taken ahead are given back if they have waited this long, and eight times what it took to take them.
const STALE: Duration = Duration::from_millis(50);

pub(crate) type Names<'a> = &'a mut dyn Iterator<Item = Result<Arc<Target>, Error>>;

pub(crate) struct Each<G> {
    attempt: Attempt,
    /// Names that come before the rest of the list.
    untried: VecDeque<Arc<Target>>,
    /// Names that others had, and how many of them have been tried again since the last wait.
    passed: VecDeque<Arc<Target>>,
    tried_again: usize,
    taken: VecDeque<Taken<G>>,
    /// Each is of one name, and the rest go on.
    errors: VecDeque<Error>,
    /// How many names to take ahead, and how many to try for that.
    ahead: usize,
    reach: usize,
    /// When names were last taken, how long that took, and how many have been offered since.
    pace: (Moment, Duration, usize),
    is_outage: bool,
    has_ended: bool,
}

impl<G: Guard> Each<G> {
    pub(crate) fn new(attempt: Attempt) -> Each<G> {
        Each {
            attempt,
            untried: VecDeque::new(),
            passed: VecDeque::new(),
            tried_again: 0,
            taken: VecDeque::new(),
            errors: VecDeque::new(),
            ahead: 1,
            reach: 1,
            pace: (Moment::ORIGIN, Duration::ZERO, 0),
            is_outage: false,
            has_ended: false,
        }
    }

    /// From one run up to `most`, or `None` at the end. It waits only while it has none to give.
    pub(crate) async fn next(
        &mut self,
        caller: &Caller<'_, G>,
        names: Names<'_>,
        most: usize,
    ) -> Option<Result<Vec<Run<G>>, Error>> {
        let (quorum, most) = (caller.quorum, most.clamp(1, WINDOW));
        self.keep_pace(quorum);
        while !self.has_ended {
            if let Some(error) = (caller.cancellation)() {
                return self.end(quorum, error);
            } else if let Some(error) = self.errors.pop_front() {
                return Some(Err(error));
            }
            let runs = self.offer(quorum, most);
            if !runs.is_empty() {
                return Some(Ok(runs));
            }
            let began = quorum.host.now();
            if let Err(error) = self.take_more(caller, names, self.ahead.max(most)).await {
                return self.end(quorum, error);
            }
            self.pace = (quorum.host.now(), quorum.host.now().since(began), 0);
        }
        None
    }

    /// Releases the names that were taken and not offered, and waits for that.
    pub(crate) async fn close(self, quorum: &Quorum) {
        join(self.taken.iter().map(|taken| taken.guard.lease().release(quorum, false))).await;
    }

    /// Releases those names from the one at `first` on, to be tried again.
    fn give_back(&mut self, quorum: &Quorum, first: usize) {
        for Taken { guard, .. } in self.taken.drain(first.min(self.taken.len())..).rev() {
            guard.lease().post_release(quorum, false);
            self.untried.push_front(Arc::clone(&guard.lease().claim.target));
        }
    }

    fn end<T>(&mut self, quorum: &Quorum, error: Error) -> Option<Result<T, Error>> {
        self.give_back(quorum, 0);
        self.has_ended = true;
        Some(Err(error))
    }

    /// Aims to take ahead as much work as lasts twice the time that taking it costs.
    fn keep_pace(&mut self, quorum: &Quorum) {
        let (taken_at, cost, offered) = self.pace;
        let worked = quorum.host.now().since(taken_at);
        if offered > 0 && (self.taken.is_empty() || worked > STALE + 8 * cost) {
            let fits = (2 * cost).as_nanos() * offered as u128 / worked.as_nanos().max(1);
            self.ahead = fits.clamp(1, (4 * offered).min(MOST_AHEAD) as u128) as usize;
            self.give_back(quorum, 0);
        }
    }

    fn offer(&mut self, quorum: &Quorum, most: usize) -> Vec<Run<G>> {
        let mut runs = Vec::new();
        while runs.len() < most
            && let Some(taken) = self.taken.pop_front()
        {
            let lease = taken.guard.lease();
            if lease.valid_until(&*quorum.host).is_ok() {
                runs.push(self.attempt.start(quorum, taken));
            } else {
                lease.post_release(quorum, false);
                self.passed.push_back(Arc::clone(&lease.claim.target));
            }
        }
        self.pace.2 += runs.len();
        runs
    }

    /// Tries for the next names of the list. At its end, it returns to those that it passed over.
    async fn take_more(
        &mut self,
        caller: &Caller<'_, G>,
        names: Names<'_>,
        wanted: usize,
    ) -> Result<(), Error> {
        if self.is_outage {
            return self.wait(caller, caller.quorum.settings.outage_timeout).await;
        }
        let count = self.reach.max(wanted);
        let mut page: Vec<_> = self.untried.drain(..count.min(self.untried.len())).collect();
        for name in names.take(count - page.len()) {
            name.map_or_else(|error| self.errors.push_back(error), |name| page.push(name));
        }
        let is_return = page.is_empty() && self.errors.is_empty();
        if is_return && self.tried_again >= self.passed.len() {
            return self.wait(caller, TURN).await;
        } else if is_return {
            page.extend(self.passed.drain(..count.min(self.passed.len())));
            self.tried_again += page.len();
        }
        let mut seen = BTreeSet::new();
        page.retain(|name| seen.insert(name.names[0].bytes.clone()));
        self.try_for(caller, page, is_return).await;
        self.give_back(caller.quorum, wanted);
        // Long stretches of names that are done, or others', are crossed in ever longer steps.
        self.reach = if self.taken.is_empty() { (2 * count).min(MOST_AHEAD) } else { 1 };
        Ok(())
    }

    /// Three round trips, however many names there are: the records, the locks, and the records again.
    async fn try_for(&mut self, caller: &Caller<'_, G>, page: Vec<Arc<Target>>, is_return: bool) {
        let (attempt, mut free, mut won) = (self.attempt, Vec::new(), Vec::new());
        let is_running =
            |runs: &Runs| runs.0.first().is_some_and(|run| matches!(run.state, State::Started(_)));
        let records = join(page.iter().map(|name| attempt.if_due(caller, name))).await;
        for (name, record) in page.into_iter().zip(records) {
            match record {
                Ok(None) => {}
                Ok(Some(runs)) if is_running(&runs) && !is_return => self.passed.push_back(name),
                Ok(Some(_)) => free.push(name),
                Err(error) => self.set_aside(name, error),
            }
        }
        let guards = join(free.iter().map(|name| caller.take(name, Duration::ZERO))).await;
        for (name, guard) in free.into_iter().zip(guards) {
            match guard {
                Ok(guard) => won.push((name, guard)),
                Err(error) => self.set_aside(name, error),
            }
        }
        let confirm = async |(name, guard)| (name, attempt.confirm(caller, guard).await);
        for (name, taken) in join(won.into_iter().map(confirm)).await {
            match taken {
                Ok(taken) => self.taken.extend(taken),
                Err(error) => self.set_aside(name, error),
            }
        }
    }

    fn set_aside(&mut self, name: Arc<Target>, error: Error) {
        if error.is_busy() {
            self.passed.push_back(name);
        } else if error.may_pass() {
            self.is_outage = true;
            self.untried.push_back(name);
        } else {
            self.errors.push_back(error);
        }
    }

    /// Stands in line for one name. That also rides out an outage, or reports it.
    async fn wait(&mut self, caller: &Caller<'_, G>, timeout: Duration) -> Result<(), Error> {
        let Some(name) = self.untried.pop_front().or_else(|| self.passed.pop_front()) else {
            self.has_ended = true;
            return Ok(());
        };
        let was_outage = std::mem::take(&mut self.is_outage);
        self.tried_again = 0;
        match self.attempt.take(caller, &name, timeout.max(TURN)).await {
            Ok(taken) => self.taken.extend(taken),
            Err(error) if was_outage && error.is_unavailable() => return Err(error),
            Err(error) => self.set_aside(name, error),
        }
        Ok(())
    }
}
