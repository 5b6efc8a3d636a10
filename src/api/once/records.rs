//! The client's methods for whoever looks after the jobs: reading their records, and making one due
//! again.

use crate::api::client::Client;
use crate::protocol::error::Error;
use crate::protocol::once::forget::forget;
use crate::protocol::once::history::{History, history};
use crate::protocol::time::{WINDOW, join};
use crate::runtime::blocking::block_on;
use crate::runtime::survey;
use crate::transport::inspect::record_usage::RecordUsage;

impl Client {
    /// Returns the last runs of the [job](Client::once) `name`.
    ///
    /// # Errors
    /// It fails as [`status`](Client::status) does, or with
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if the job's record is damaged.
    pub fn history(&self, name: impl AsRef<[u8]>) -> Result<History, Error> {
        block_on(history(self.0.quorum(), &self.0.target(name.as_ref())?))
    }

    /// Returns the history of each job whose name matches the glob `pattern`, in the order of their
    /// names.
    ///
    /// # Errors
    /// It fails as [`history`](Client::history) does.
    pub fn histories(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<History>, Error> {
        let mut found = Vec::new();
        self.for_each_history(pattern, |_, history| found.push(history))?;
        found.into_iter().collect()
    }

    /// Reads the same as [`histories`](Client::histories), but hands over one job at a time, so it
    /// suits any number of jobs. `each` is given a job's name, and its history or the error from
    /// reading that.
    ///
    /// # Errors
    /// It fails as [`status`](Client::status) does, if the jobs cannot be listed.
    pub fn for_each_history(
        &self,
        pattern: impl AsRef<[u8]>,
        mut each: impl FnMut(&[u8], Result<History, Error>),
    ) -> Result<(), Error> {
        let read = async |name: &Vec<u8>| history(self.0.quorum(), &self.0.target(name)?).await;
        for page in survey::jobs(&self.0.running.engine, pattern.as_ref())?.chunks(WINDOW) {
            for (name, history) in page.iter().zip(block_on(join(page.iter().map(read)))) {
                if !history.as_ref().is_ok_and(|history| history.runs().is_empty()) {
                    each(name, history);
                }
            }
        }
        Ok(())
    }

    /// Makes the [job](Client::once) `name` due again, with fresh attempts. Returns whether the job
    /// had any run to forget. Its history stays, and so does the checkpoint of a run that did not
    /// succeed.
    ///
    /// It takes no lock. A run that is under way goes on, and counts if it succeeds.
    ///
    /// # Errors
    /// It fails as [`Once::begin`](crate::Once::begin) does, if the record cannot be read or
    /// written.
    pub fn forget(&self, name: impl AsRef<[u8]>) -> Result<bool, Error> {
        block_on(forget(self.0.quorum(), &self.0.target(name.as_ref())?))
    }

    /// Returns how much room the jobs' records take, on the node where they take most.
    ///
    /// # Errors
    /// It fails as [`status`](Client::status) does.
    pub fn record_usage(&self) -> Result<RecordUsage, Error> {
        survey::record_usage(&self.0.running.engine)
    }
}
