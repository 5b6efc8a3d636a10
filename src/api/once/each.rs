//! A list of jobs that many workers share.

use std::fmt;
use std::iter::{Fuse, FusedIterator};
use std::sync::Arc;

use super::progress::Progress;
use super::run::Run;
use super::summary::Summary;
use super::workers;
use crate::api::guard::LockGuard;
use crate::api::locks::lock::LockSettings;
use crate::api::retry::Exponential;
use crate::format::reason::Reason;
use crate::format::target::Target;
use crate::protocol::error::Error;
use crate::protocol::once::begin::OnceCall;
use crate::protocol::once::each::Each;
use crate::protocol::once::job::Job;
use crate::runtime::blocking::block_on;

/// An iterator over a list of jobs that other workers go through too. It gives a run for each job
/// that this worker is to do. [`Client::once_each`](crate::Client::once_each) makes one.
///
/// It skips the jobs that are done, and at first also those that other workers hold. At the end of
/// the list it returns to the held ones, and waits until each has succeeded or can be taken over.
/// It never gives the same job twice. To save round trips, it takes the locks of some jobs in
/// advance, but only as many as it expects to give within a few round trips. Dropping the iterator
/// releases those locks.
///
/// A bad name, a damaged record or a job that is out of attempts gives an error for that item, and
/// the other items follow. An outage that outlasts the client's outage timeout, a cancellation or a
/// bad setting gives an error that ends the iteration.
///
/// End each run before you ask for the next, because two workers that both keep runs while they
/// wait for more will wait for each other. To have many runs at once, use
/// [`run_on`](OnceEach::run_on) or [`next_batch`](OnceEach::next_batch).
#[must_use = "nothing is taken until it is iterated"]
pub struct OnceEach<I> {
    settings: LockSettings,
    job: Job,
    names: Fuse<I>,
    /// This is `LIST:` if the list has a name, and is put before each item.
    list: Vec<u8>,
    progress: Progress,
    /// This is made only when the first item is asked for, because that moment decides the period.
    each: Option<Each<LockGuard>>,
    /// Whether the job was changed after `each` was made with a copy of it.
    is_changed_late: bool,
    has_bad_setting: bool,
}

impl<I: Iterator<Item: AsRef<[u8]>>> OnceEach<I> {
    guard_setters!(settings);
    job_setters!();

    fn change_job(&mut self) -> &mut Job {
        self.is_changed_late = self.each.is_some();
        &mut self.job
    }

    pub(crate) fn new(mut settings: LockSettings, names: I) -> OnceEach<I> {
        // A worker must wait until the list is done, even if the client's policy would give up.
        settings.retry = Some(Arc::new(Exponential::default()));
        OnceEach {
            settings,
            job: Job::default(),
            names: names.fuse(),
            list: Vec::new(),
            progress: Progress::default(),
            each: None,
            is_changed_late: false,
            has_bad_setting: false,
        }
    }

    /// Gives the list a name. Each item is then done under the name `LIST:ITEM`, so that other
    /// lists may have the same items.
    pub fn named(mut self, list: impl AsRef<[u8]>) -> Self {
        self.change_job().list_length = Some(list.as_ref().len());
        self.list = [list.as_ref(), b":"].concat();
        self
    }

    /// Returns a handle with which another thread can watch how far [`run_on`](OnceEach::run_on)
    /// has got.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Calls `work` for each item that this worker is to do, and records each result. It works on
    /// `threads` items at once, which may be from 1 to 1,024.
    ///
    /// An item that fails is tried again after the others, until it is out of
    /// [`attempts`](Self::attempts). If no such limit is set, this worker tries it only once. The
    /// list is read on the calling thread, about a thousand items ahead, and its iterator may
    /// block.
    ///
    /// ```
    /// # let client = quorumlock::Client::in_memory();
    /// let list = client.once_each(["7", "8", "nine"]).named("billing").attempts(3);
    /// let summary = list.run_on(8, |run| {
    ///     let account: u32 = String::from_utf8_lossy(run.item()).parse()?;
    ///     println!("billing {account}");
    ///     Ok(())
    /// })?;
    /// assert_eq!(summary.unfinished()[0].item(), b"nine");
    /// # Ok::<(), quorumlock::Error>(())
    /// ```
    ///
    /// # Errors
    /// It fails after a bad setting, a cancellation, or an outage that outlasts the client's outage
    /// timeout. Work that is under way is finished first. The failure of a single item is no error,
    /// and appears in the summary. A list that has already been iterated is refused, because its
    /// summary would leave out the items that were passed over.
    ///
    /// # Panics
    /// If `work` panics, the panic is passed on once the other threads have finished their items.
    pub fn run_on(
        mut self,
        threads: usize,
        work: impl Fn(&Run) -> Result<(), Reason> + Sync,
    ) -> Result<Summary, Error> {
        self.job.check()?;
        if self.each.is_some() {
            return Err(Error::config(
                "run_on needs the whole list, and this one has already been iterated: call once_each again",
            ));
        }
        let items = self.names.by_ref().map(|item| {
            target(&self.settings, &self.list, item.as_ref())
                .map_err(|error| (item.as_ref().to_vec(), error))
        });
        workers::run(&self.settings, &self.job, &self.progress, items, threads, &work)
    }

    /// Returns several runs at once, which [`Run::succeed_all`] can end together, or `None` at the
    /// end of the list.
    ///
    /// A batch has at least one run, and at most `most` or 2,048, whichever is less. The call waits
    /// only while it has no run to give.
    pub fn next_batch(&mut self, most: usize) -> Option<Result<Vec<Run>, Error>> {
        if self.has_bad_setting {
            return None;
        }
        let (settings, job) = (&self.settings, &self.job);
        let mut names = self.names.by_ref().map(|name| target(settings, &self.list, name.as_ref()));
        let next = job.check().and_then(|()| {
            if self.is_changed_late {
                return Err(Error::config(
                    "a setting of the list was changed after its first item: give all settings before that",
                ));
            }
            settings.call(async |caller| {
                let each = self
                    .each
                    .get_or_insert_with(|| Each::new(OnceCall::new(caller.quorum, job.clone())));
                Ok(each.next(caller, &mut names, most).await)
            })
        });
        match next {
            Ok(None) => None,
            Ok(Some(Ok(runs))) => {
                Some(Ok(runs.into_iter().map(|run| Run::new(run, false)).collect()))
            }
            Ok(Some(Err(error))) => Some(Err(error)),
            Err(error) => {
                self.has_bad_setting = true;
                Some(Err(error))
            }
        }
    }
}

fn target(settings: &LockSettings, list: &[u8], item: &[u8]) -> Result<Arc<Target>, Error> {
    settings.handle.target(&[list, item].concat())
}

impl<I: Iterator<Item: AsRef<[u8]>>> Iterator for OnceEach<I> {
    type Item = Result<Run, Error>;

    fn next(&mut self) -> Option<Result<Run, Error>> {
        self.next_batch(1)?.map(|mut runs| runs.pop()).transpose()
    }
}

impl<I: Iterator<Item: AsRef<[u8]>>> FusedIterator for OnceEach<I> {}

impl<I> Drop for OnceEach<I> {
    fn drop(&mut self) {
        self.progress.change(|counts| counts.is_over = true);
        if let Some(each) = &mut self.each {
            block_on(each.close(self.settings.handle.quorum()));
        }
    }
}

impl<I> fmt::Debug for OnceEach<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnceEach")
            .field("job", &self.job)
            .field("terms", &self.settings)
            .finish_non_exhaustive()
    }
}
