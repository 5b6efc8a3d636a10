//! A list of jobs that many workers share.

use std::fmt;
use std::iter::{Fuse, FusedIterator};
use std::sync::Arc;

use super::run::Run;
use crate::api::guard::LockGuard;
use crate::api::locks::lock::Taker;
use crate::api::retry::Exponential;
use crate::protocol::error::Error;
use crate::protocol::once::each::Each;
use crate::protocol::once::job::Job;
use crate::protocol::once::run::Attempt;
use crate::runtime::park::block_on;

/// The runs that fall to this worker, of a list that other workers go through too. See
/// [`Client::once_each`](crate::Client::once_each).
///
/// It passes over names that are done or that others hold. At the end it returns to the latter, and
/// waits until each has succeeded or is ours to take over. It offers no name twice. It takes ahead
/// only as many names as it will offer in a few round trips, and dropping it frees those.
///
/// A bad name or a damaged record is an error for that item, and the rest follow. An outage that
/// outlasts the client's outage timeout, a cancellation or a bad setting is the last item.
///
/// End each run before asking for the next. Two workers that both keep runs while they wait for more
/// wait for each other. To have many at once, use [`next_batch`](OnceEach::next_batch).
#[must_use = "nothing is taken until it is iterated"]
pub struct OnceEach<I> {
    taker: Taker,
    job: Job,
    names: Fuse<I>,
    /// It is made for the first item, which decides the period.
    each: Option<Each<LockGuard>>,
    has_bad_setting: bool,
}

impl<I: Iterator<Item: AsRef<[u8]>>> OnceEach<I> {
    holding!(taker);
    job_settings!(job);

    pub(crate) fn new(mut taker: Taker, names: I) -> OnceEach<I> {
        // It waits until the list is done, whatever the client's policy is.
        taker.retry = Some(Arc::new(Exponential::default()));
        OnceEach {
            taker,
            job: Job::default(),
            names: names.fuse(),
            each: None,
            has_bad_setting: false,
        }
    }

    /// From one run up to `most`, and never over 2,048, for [`Run::succeed_all`]. It waits only while
    /// it has none to give.
    pub fn next_batch(&mut self, most: usize) -> Option<Result<Vec<Run>, Error>> {
        if self.has_bad_setting {
            return None;
        }
        let (taker, job) = (&self.taker, self.job);
        let mut names = self.names.by_ref().map(|name| taker.target(name.as_ref()));
        let next = job.check().and_then(|()| {
            taker.call(async |caller| {
                let each =
                    self.each.get_or_insert_with(|| Each::new(Attempt::new(caller.quorum, job)));
                Ok(each.next(caller, &mut names, most).await)
            })
        });
        self.has_bad_setting = next.is_err();
        let runs = next.unwrap_or_else(|error| Some(Err(error)))?;
        Some(runs.map(|runs| runs.into_iter().map(|run| Run::new(run, false)).collect()))
    }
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
        if let Some(each) = self.each.take() {
            block_on(each.close(self.taker.handle.quorum()));
        }
    }
}

impl<I> fmt::Debug for OnceEach<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnceEach")
            .field("job", &self.job)
            .field("terms", &self.taker)
            .finish_non_exhaustive()
    }
}
