//! A list on several threads. The caller's thread reads the items, a dispatcher takes their locks as
//! workers become idle, and each worker does the work of one item at a time and records its result.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError, bounded, unbounded};

use super::progress::Progress;
use super::run::Run;
use super::summary::{Summary, Unfinished, Why};
use crate::api::guard::LockGuard;
use crate::api::locks::lock::Taker;
use crate::format::reason::Reason;
use crate::format::target::Target;
use crate::protocol::call::caller::Guard;
use crate::protocol::error::Error;
use crate::protocol::once::attempt::Attempt;
use crate::protocol::once::each::{Each, Step};
use crate::protocol::once::job::Job;
use crate::protocol::time::join;
use crate::runtime::park::block_on;

const MOST_THREADS: usize = 1024;
const READ_AHEAD: usize = 1024;
/// How often a dispatcher that waits looks for a cancellation, and for locks to give back.
const TICK: Duration = Duration::from_millis(50);

/// An item's lock, or the item and why it can have none.
type Item = Result<Arc<Target>, (Vec<u8>, Error)>;
type Work<'a> = &'a (dyn Fn(&Run) -> Result<(), Reason> + Sync);

/// What has come of one run.
enum Report {
    Succeeded,
    Unfinished(Arc<Target>, Why),
    Panicked(Box<dyn Any + Send>),
}

pub(super) fn run(
    taker: &Taker,
    job: &Job,
    progress: &Progress,
    mut items: impl Iterator<Item = Item>,
    threads: usize,
    work: Work<'_>,
) -> Result<Summary, Error> {
    if !(1..=MOST_THREADS).contains(&threads) {
        let message = format!("the number of workers is {threads}, and it must be from 1 to 1,024");
        return Err(Error::config(message));
    }
    thread::scope(|scope| {
        let ((feed, unread), (runs, to_do), (tell, reports)) =
            (bounded(READ_AHEAD), unbounded(), unbounded());
        for _ in 0..threads {
            let (to_do, tell) = (to_do.clone(), tell.clone());
            let worker = move || serve(&to_do, &tell, work);
            thread::Builder::new().spawn_scoped(scope, worker).map_err(no_thread)?;
        }
        drop(tell);
        let attempt = Attempt::new(taker.handle.quorum(), job.clone()).using_up_attempts();
        let dispatcher = Dispatcher {
            taker,
            job,
            progress,
            each: Each::new(attempt),
            unread: Some(unread),
            reports,
            busy: 0,
            unfinished: BTreeMap::new(),
            panic: None,
        };
        let dispatcher = thread::Builder::new()
            .spawn_scoped(scope, move || dispatcher.run(runs, threads))
            .map_err(no_thread)?;
        let is_read = items.all(|item| {
            progress.change(|counts| counts.read += 1);
            feed.send(item).is_ok()
        });
        progress.change(|counts| counts.is_read = is_read);
        drop(feed);
        dispatcher.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

fn no_thread(error: io::Error) -> Error {
    Error::unavailable(format!("the system refused a thread: {error}"), Vec::new(), false)
}

/// One worker.
fn serve(to_do: &Receiver<Run>, tell: &Sender<Report>, work: Work<'_>) {
    for run in to_do {
        let target = Arc::clone(&run.lease().claim.target);
        // The process may have been paused since the lock was taken.
        let work = || run.check().or(Err(Reason::NotStarted)).and_then(|()| work(&run));
        let report = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(())) => block_on(run.succeeding(Some(0))).map_or_else(
                |error| Report::Unfinished(target, Why::Error(error)),
                |()| Report::Succeeded,
            ),
            Ok(Err(reason)) => {
                // If the failure cannot be recorded, the run counts as abandoned.
                drop(run.finish_with(Err(reason.clone())));
                Report::Unfinished(target, Why::Failed(reason))
            }
            Err(panic) => {
                let _ = run.fail("it panicked");
                Report::Panicked(panic)
            }
        };
        let _ = tell.send(report);
    }
}

struct Dispatcher<'a> {
    taker: &'a Taker,
    job: &'a Job,
    progress: &'a Progress,
    each: Each<LockGuard>,
    /// There is none once the list has ended.
    unread: Option<Receiver<Item>>,
    reports: Receiver<Report>,
    /// How many workers have a run.
    busy: usize,
    /// By item, with the lock of each that has one.
    unfinished: BTreeMap<Vec<u8>, (Option<Arc<Target>>, Why)>,
    panic: Option<Box<dyn Any + Send>>,
}

impl Dispatcher<'_> {
    fn run(mut self, runs: Sender<Run>, threads: usize) -> Result<Summary, Error> {
        let ended = self.dispatch(&runs, threads).and_then(|()| self.look_again());
        drop((runs, self.unread.take()));
        self.progress.change(|counts| counts.is_over = true);
        block_on(self.each.close(self.taker.handle.quorum()));
        while let Ok(report) = self.reports.recv() {
            self.note(report);
        }
        if let Some(panic) = self.panic {
            resume_unwind(panic);
        }
        let unfinished =
            self.unfinished.into_iter().map(|(item, (_, why))| Unfinished { item, why });
        let (succeeded, skipped) = (self.progress.succeeded(), self.progress.skipped());
        ended.map(|()| Summary { succeeded, skipped, unfinished: unfinished.collect() })
    }

    fn dispatch(&mut self, runs: &Sender<Run>, threads: usize) -> Result<(), Error> {
        loop {
            while let Ok(report) = self.reports.try_recv() {
                self.note(report);
            }
            if self.panic.is_some() {
                return Ok(());
            } else if self.busy == threads {
                match self.reports.recv_timeout(TICK) {
                    Ok(report) => self.note(report),
                    Err(_) => self.each.keep_pace(self.taker.handle.quorum()),
                }
                continue;
            }
            match self.step(threads - self.busy)? {
                Step::Runs(started) => {
                    self.busy += started.len();
                    started.into_iter().for_each(|run| drop(runs.send(Run::new(run, false))));
                }
                Step::Refused(Some(target), error) => self.give_up(target, Why::Error(error)),
                Step::Refused(None, error) | Step::Stopped(error) => return Err(error),
                Step::Exhausted if self.unread.is_none() && self.busy == 0 => return Ok(()),
                Step::Exhausted => {
                    let mut select = Select::new();
                    select.recv(&self.reports);
                    self.unread.iter().for_each(|unread| _ = select.recv(unread));
                    let _ = select.ready_timeout(TICK);
                }
            }
        }
    }

    /// Takes a step with the items that have been read so far. It never waits for more.
    fn step(&mut self, idle: usize) -> Result<Step<LockGuard>, Error> {
        let (unread, mut bad) = (&mut self.unread, Vec::new());
        let items = std::iter::from_fn(|| match unread.as_ref()?.try_recv() {
            Err(TryRecvError::Disconnected) => unread.take().and(None),
            item => item.ok(),
        });
        let mut names = items.filter_map(|item| item.map_err(|item| bad.push(item)).ok().map(Ok));
        let step =
            self.taker.call(async |caller| Ok(self.each.step(caller, &mut names, idle).await));
        bad.into_iter().for_each(|(item, error)| self.add(item, None, Why::Error(error)));
        let spared = std::mem::take(&mut self.each.spared);
        self.progress.change(|counts| {
            counts.skipped += spared.done;
            counts.repeated += spared.repeated;
        });
        step
    }

    fn note(&mut self, report: Report) {
        self.busy -= 1;
        match report {
            Report::Succeeded => self.progress.change(|counts| counts.succeeded += 1),
            // An interruption uses up no attempt, so trying again might never end.
            Report::Unfinished(target, Why::Failed(reason))
                if self.job.attempts.is_some() && !matches!(reason, Reason::Interrupted(_)) =>
            {
                self.each.put_off(target);
            }
            Report::Unfinished(target, why) => self.give_up(target, why),
            Report::Panicked(panic) => self.panic = Some(panic),
        }
    }

    fn give_up(&mut self, target: Arc<Target>, why: Why) {
        let item = &target.names[0].name()[self.job.list_length.map_or(0, |length| length + 1)..];
        self.add(item.to_vec(), Some(target), why);
    }

    fn add(&mut self, item: Vec<u8>, target: Option<Arc<Target>>, why: Why) {
        let is_repeated = self.unfinished.insert(item, (target, why)).is_some();
        self.progress
            .change(|it| *if is_repeated { &mut it.repeated } else { &mut it.failed } += 1);
    }

    /// Takes the items that other workers have done meanwhile off the unfinished ones.
    fn look_again(&mut self) -> Result<(), Error> {
        let each = &self.each;
        let are_done = self.taker.call(async |caller| {
            let is_done = async |(target, _): &(Option<Arc<Target>>, Why)| match target {
                Some(target) => each.is_done(caller, target).await,
                None => false,
            };
            Ok(join(self.unfinished.values().map(is_done)).await)
        })?;
        let done = are_done.iter().filter(|is_done| **is_done).count() as u64;
        let mut are_done = are_done.into_iter();
        self.unfinished.retain(|_, _| are_done.next() != Some(true));
        self.progress.change(|it| (it.failed, it.skipped) = (it.failed - done, it.skipped + done));
        Ok(())
    }
}
