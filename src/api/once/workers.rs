//! Going through a list of jobs on several threads. The caller's thread reads the items. A
//! dispatcher takes their locks as worker threads become idle. Each of those does the work of one
//! item at a time, and records its result.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError, bounded, unbounded};

use super::progress::Progress;
use super::run::Run;
use super::summary::{Summary, Unfinished, WhyUnfinished};
use crate::api::guard::LockGuard;
use crate::api::locks::lock::LockSettings;
use crate::format::reason::Reason;
use crate::format::target::Target;
use crate::protocol::call::caller::Guard;
use crate::protocol::error::Error;
use crate::protocol::once::begin::OnceCall;
use crate::protocol::once::each::{Each, Step};
use crate::protocol::once::job::Job;
use crate::protocol::time::join;
use crate::runtime::blocking::block_on;

const MOST_THREADS: usize = 1024;
const READ_AHEAD: usize = 1024;
/// While the dispatcher waits, it wakes this often to release locks that it took in advance and has
/// not needed yet. If a thread is idle, it also looks for a cancellation.
const TICK: Duration = Duration::from_millis(50);

/// The lock to take for an item of the list. If the item is not a valid name, this is the item and
/// its error.
type Item = Result<Arc<Target>, (Vec<u8>, Error)>;
/// The user's work for one item.
type Work<'a> = &'a (dyn Fn(&Run) -> Result<(), Reason> + Sync);

/// What a worker thread tells the dispatcher about one run.
enum WorkResult {
    Succeeded,
    /// The run has failed, and the item may be tried again while it has attempts left.
    Failed(Arc<Target>, Reason),
    Unfinished(Arc<Target>, WhyUnfinished),
    Panicked(Box<dyn Any + Send>),
}

pub(super) fn run(
    settings: &LockSettings,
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
        let (feed, unread) = bounded(READ_AHEAD);
        let (runs, to_do) = unbounded();
        let (result_sender, results) = unbounded();
        for _ in 0..threads {
            let (to_do, result_sender) = (to_do.clone(), result_sender.clone());
            let worker = move || run_worker(&to_do, &result_sender, work);
            thread::Builder::new().spawn_scoped(scope, worker).map_err(Error::no_thread)?;
        }
        drop(result_sender);
        let call = OnceCall::new(settings.handle.quorum(), job.clone()).using_up_attempts();
        let dispatcher = Dispatcher {
            settings,
            job,
            progress,
            each: Each::new(call),
            unread: Some(unread),
            results,
            working: 0,
            unfinished: BTreeMap::new(),
            panic: None,
        };
        let dispatcher = thread::Builder::new()
            .spawn_scoped(scope, move || dispatcher.run(runs, threads))
            .map_err(Error::no_thread)?;
        let is_read = items.all(|item| {
            progress.change(|counts| counts.read += 1);
            feed.send(item).is_ok()
        });
        progress.change(|counts| counts.is_read = is_read);
        drop(feed);
        dispatcher.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Does the work of each run that the dispatcher sends, and reports its result.
fn run_worker(to_do: &Receiver<Run>, result_sender: &Sender<WorkResult>, work: Work<'_>) {
    for run in to_do {
        let target = Arc::clone(&run.lease().claim.target);
        // The lock is checked first, because the process may have been paused since it was taken.
        let is_held = run.check().is_ok();
        let work = || if is_held { work(&run) } else { Err(Reason::NotStarted) };
        let result = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(())) => match block_on(run.succeeding(Some(0))) {
                Ok(()) => WorkResult::Succeeded,
                Err(error) => WorkResult::Unfinished(target, WhyUnfinished::Error(error)),
            },
            Ok(Err(reason)) => {
                // If the failure cannot be recorded, the run counts as abandoned.
                drop(run.finish_with(Err(reason.clone())));
                // An interruption uses up no attempt, so work that reports one could repeat for ever.
                if is_held && reason.is_interruption() {
                    WorkResult::Unfinished(target, WhyUnfinished::Failed(reason))
                } else {
                    WorkResult::Failed(target, reason)
                }
            }
            Err(panic) => {
                let _ = run.fail("it panicked");
                WorkResult::Panicked(panic)
            }
        };
        let _ = result_sender.send(result);
    }
}

/// The thread that takes locks for idle worker threads, and collects their results.
struct Dispatcher<'a> {
    settings: &'a LockSettings,
    job: &'a Job,
    progress: &'a Progress,
    each: Each<LockGuard>,
    /// This gives the items that the caller's thread has read. It is `None` once the list has
    /// ended.
    unread: Option<Receiver<Item>>,
    results: Receiver<WorkResult>,
    /// This many worker threads have a run.
    working: usize,
    /// These are the items that were given up. Each valid name keeps its lock's target, so that its
    /// record can be read again at the end.
    unfinished: BTreeMap<Vec<u8>, (Option<Arc<Target>>, WhyUnfinished)>,
    panic: Option<Box<dyn Any + Send>>,
}

impl Dispatcher<'_> {
    fn run(mut self, runs: Sender<Run>, threads: usize) -> Result<Summary, Error> {
        let ended = self.dispatch(&runs, threads).and_then(|()| self.remove_done_elsewhere());
        drop((runs, self.unread.take()));
        self.progress.change(|counts| counts.is_over = true);
        block_on(self.each.close(self.settings.handle.quorum()));
        while let Ok(result) = self.results.recv() {
            self.receive(result);
        }
        if let Some(panic) = self.panic {
            resume_unwind(panic);
        }
        let unfinished =
            self.unfinished.into_iter().map(|(item, (_, cause))| Unfinished { item, cause });
        let (succeeded, skipped) = (self.progress.succeeded(), self.progress.skipped());
        ended.map(|()| Summary { succeeded, skipped, unfinished: unfinished.collect() })
    }

    fn dispatch(&mut self, runs: &Sender<Run>, threads: usize) -> Result<(), Error> {
        loop {
            while let Ok(result) = self.results.try_recv() {
                self.receive(result);
            }
            if self.panic.is_some() {
                return Ok(());
            } else if self.working == threads {
                match self.results.recv_timeout(TICK) {
                    Ok(result) => self.receive(result),
                    Err(_) => self.each.keep_pace(self.settings.handle.quorum()),
                }
                continue;
            }
            match self.step(threads - self.working)? {
                Step::Runs(started) => {
                    self.working += started.len();
                    for run in started {
                        let _ = runs.send(Run::new(run, false));
                    }
                }
                Step::Refused(Some(target), error) => {
                    self.give_up(target, WhyUnfinished::Error(error))
                }
                Step::Refused(None, error) | Step::Stopped(error) => return Err(error),
                Step::Exhausted if self.unread.is_none() && self.working == 0 => return Ok(()),
                Step::Exhausted => {
                    let mut select = Select::new();
                    select.recv(&self.results);
                    if let Some(unread) = &self.unread {
                        select.recv(unread);
                    }
                    let _ = select.ready_timeout(TICK);
                }
            }
        }
    }

    /// Tries to begin runs for `idle` threads from the items that have been read so far. It never
    /// waits for more items.
    fn step(&mut self, idle: usize) -> Result<Step<LockGuard>, Error> {
        let (unread, mut bad_items) = (&mut self.unread, Vec::new());
        let mut names = std::iter::from_fn(|| {
            loop {
                match unread.as_ref()?.try_recv() {
                    Ok(Ok(target)) => return Some(Ok(target)),
                    Ok(Err(bad_item)) => bad_items.push(bad_item),
                    Err(TryRecvError::Empty) => return None,
                    Err(TryRecvError::Disconnected) => *unread = None,
                }
            }
        });
        let step =
            self.settings.call(async |caller| Ok(self.each.step(caller, &mut names, idle).await));
        for (item, error) in bad_items {
            self.note_unfinished(item, None, WhyUnfinished::Error(error));
        }
        let spared = std::mem::take(&mut self.each.spared);
        self.progress.change(|counts| {
            counts.skipped += spared.done;
            counts.repeated += spared.repeated;
        });
        step
    }

    fn receive(&mut self, result: WorkResult) {
        self.working -= 1;
        match result {
            WorkResult::Succeeded => self.progress.change(|counts| counts.succeeded += 1),
            WorkResult::Failed(target, _) if self.job.attempts.is_some() => {
                self.each.put_off(target)
            }
            WorkResult::Failed(target, reason) => {
                self.give_up(target, WhyUnfinished::Failed(reason))
            }
            WorkResult::Unfinished(target, cause) => self.give_up(target, cause),
            WorkResult::Panicked(panic) => self.panic = Some(panic),
        }
    }

    fn give_up(&mut self, target: Arc<Target>, cause: WhyUnfinished) {
        let item = &target.names[0].name()[self.job.list_length.map_or(0, |length| length + 1)..];
        self.note_unfinished(item.to_vec(), Some(target), cause);
    }

    fn note_unfinished(
        &mut self,
        item: Vec<u8>,
        target: Option<Arc<Target>>,
        cause: WhyUnfinished,
    ) {
        let is_repeated = self.unfinished.insert(item, (target, cause)).is_some();
        if is_repeated {
            self.progress.change(|counts| counts.repeated += 1);
        } else {
            self.progress.change(|counts| counts.failed += 1);
        }
    }

    /// Counts as skipped each unfinished item that another worker has done meanwhile.
    fn remove_done_elsewhere(&mut self) -> Result<(), Error> {
        let each = &self.each;
        let are_done = self.settings.call(async |caller| {
            let is_done = async |(target, _): &(Option<Arc<Target>>, WhyUnfinished)| match target {
                Some(target) => each.is_done(caller, target).await,
                None => false,
            };
            Ok(join(self.unfinished.values().map(is_done)).await)
        })?;
        let done = are_done.iter().filter(|is_done| **is_done).count() as u64;
        let mut are_done = are_done.into_iter();
        self.unfinished.retain(|_, _| are_done.next() != Some(true));
        self.progress.change(|counts| {
            counts.failed -= done;
            counts.skipped += done;
        });
        Ok(())
    }
}
