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
use crate::protocol::once::attempt::Attempt;
use crate::protocol::once::each::Each;
use crate::protocol::once::job::Job;
use crate::runtime::park::block_on;

/// The runs that fall to this worker, of a list that other workers go through too. See
/// [`Client::once_each`](crate::Client::once_each).
///
/// It passes over names that are done or that others hold. At the end it returns to the latter, and
/// waits until each has succeeded or is ours to take over. It offers no name twice. It takes ahead
/// only as many names as it will offer in a few round trips, and dropping it frees those.
///
/// A bad name, a damaged record or a job that is out of attempts is an error for that item, and the rest follow. An outage that
/// outlasts the client's outage timeout, a cancellation or a bad setting is the last item.
///
/// End each run before asking for the next. Two workers that both keep runs while they wait for more
/// wait for each other. To have many at once, use [`run_on`](OnceEach::run_on) or
/// [`next_batch`](OnceEach::next_batch).
#[must_use = "nothing is taken until it is iterated"]
pub struct OnceEach<I> {
    settings: LockSettings,
    job: Job,
    names: Fuse<I>,
    /// What comes before each name.
    list: Vec<u8>,
    progress: Progress,
    /// It is made for the first item, which decides the period.
    each: Option<Each<LockGuard>>,
    has_bad_setting: bool,
}

impl<I: Iterator<Item: AsRef<[u8]>>> OnceEach<I> {
    guard_setters!(settings);
    job_setters!(job);

    pub(crate) fn new(mut settings: LockSettings, names: I) -> OnceEach<I> {
        // It waits until the list is done, whatever the client's policy is.
        settings.retry = Some(Arc::new(Exponential::default()));
        OnceEach {
            settings,
            job: Job::default(),
            names: names.fuse(),
            list: Vec::new(),
            progress: Progress::default(),
            each: None,
            has_bad_setting: false,
        }
    }

    /// Gives the list a name. Each item is then done under the name `LIST:ITEM`, so that other lists
    /// may have the same items.
    pub fn named(mut self, list: impl AsRef<[u8]>) -> Self {
        self.job.list_length = Some(list.as_ref().len());
        self.list = [list.as_ref(), b":"].concat();
        self
    }

    /// The counts of [`run_on`](OnceEach::run_on), for another thread to watch.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Does `work` for each item that falls to this worker, on up to 1,024 `threads`, and records each result.
    ///
    /// An item that fails is tried again after the others, until it is out of [`attempts`](Self::attempts).
    /// With no such limit it is tried once here. The names are read on the calling thread, which may
    /// block for them, and about a thousand are read ahead.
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
    /// A bad setting, a cancellation, or an outage that outlasts the client's outage timeout. Work that
    /// is under way is finished first. An item's own failure is no error, and is in the summary.
    ///
    /// # Panics
    /// If `work` panics, once the other threads have finished their items.
    pub fn run_on(
        mut self,
        threads: usize,
        work: impl Fn(&Run) -> Result<(), Reason> + Sync,
    ) -> Result<Summary, Error> {
        self.job.check()?;
        let items = self.names.by_ref().map(|item| {
            target(&self.settings, &self.list, item.as_ref())
                .map_err(|it| (item.as_ref().to_vec(), it))
        });
        workers::run(&self.settings, &self.job, &self.progress, items, threads, &work)
    }

    /// From one run up to `most`, and never over 2,048, for [`Run::succeed_all`]. It waits only while
    /// it has none to give.
    pub fn next_batch(&mut self, most: usize) -> Option<Result<Vec<Run>, Error>> {
        if self.has_bad_setting {
            return None;
        }
        let (settings, job) = (&self.settings, &self.job);
        let mut names = self.names.by_ref().map(|name| target(settings, &self.list, name.as_ref()));
        let next = job.check().and_then(|()| {
            settings.call(async |caller| {
                let each = self
                    .each
                    .get_or_insert_with(|| Each::new(Attempt::new(caller.quorum, job.clone())));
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
    settings.target(&[list, item].concat())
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
