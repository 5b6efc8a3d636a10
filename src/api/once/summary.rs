//! The results of a list of jobs.

use std::fmt;

use crate::format::reason::Reason;
use crate::protocol::error::Error;

/// The results of a list that [`OnceEach::run_on`](crate::OnceEach::run_on) has gone through.
#[derive(Clone, Debug)]
#[must_use = "some items may not have succeeded"]
pub struct Summary {
    pub(super) succeeded: u64,
    pub(super) skipped: u64,
    pub(super) unfinished: Vec<Unfinished>,
}

/// An item of a list that no worker has done successfully. Its `Display` output says why.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub(super) item: Vec<u8>,
    pub(super) cause: WhyUnfinished,
}

/// Why an item is unfinished.
#[derive(Clone, Debug)]
pub(super) enum WhyUnfinished {
    /// Its work ran and failed.
    Failed(Reason),
    /// It could not be run, or its result could not be recorded.
    Error(Error),
}

impl Summary {
    /// Returns whether every item has succeeded, on this worker or another.
    pub fn is_complete(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// Returns how many items this worker has done successfully.
    pub fn succeeded(&self) -> u64 {
        self.succeeded
    }

    /// Returns how many items were done earlier, or by other workers.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Returns the items that have not succeeded, in the order of their bytes.
    pub fn unfinished(&self) -> &[Unfinished] {
        &self.unfinished
    }
}

impl Unfinished {
    /// Returns the item as the list gave it.
    pub fn item(&self) -> &[u8] {
        &self.item
    }

    /// Returns the error if the item could not be run, as when it is out of attempts, or if its
    /// result could not be recorded. Returns `None` if its work simply failed.
    pub fn error(&self) -> Option<&Error> {
        match &self.cause {
            WhyUnfinished::Failed(_) => None,
            WhyUnfinished::Error(error) => Some(error),
        }
    }
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            WhyUnfinished::Failed(reason) => reason.fmt(f),
            WhyUnfinished::Error(error) => error.fmt(f),
        }
    }
}
