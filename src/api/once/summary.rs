//! What has come of a list.

use std::fmt;

use crate::format::reason::Reason;
use crate::protocol::error::Error;

/// What [`OnceEach::run_on`](crate::OnceEach::run_on) has made of a list.
#[derive(Clone, Debug)]
#[must_use = "some items may not have succeeded"]
pub struct Summary {
    pub(super) succeeded: u64,
    pub(super) skipped: u64,
    pub(super) unfinished: Vec<Unfinished>,
}

/// An item that has not succeeded, here or elsewhere. It displays as why.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub(super) item: Vec<u8>,
    pub(super) cause: Cause,
}

#[derive(Clone, Debug)]
pub(super) enum Cause {
    Failed(Reason),
    /// It could not be run, or its result could not be recorded.
    Error(Error),
}

impl Summary {
    /// Whether every item has succeeded, here or elsewhere.
    pub fn is_complete(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// How many items have succeeded here.
    pub fn succeeded(&self) -> u64 {
        self.succeeded
    }

    /// How many items were done earlier, or by other workers.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// The other items, in the order of their bytes.
    pub fn unfinished(&self) -> &[Unfinished] {
        &self.unfinished
    }
}

impl Unfinished {
    /// The item as the list gave it.
    pub fn item(&self) -> &[u8] {
        &self.item
    }

    /// The error, if the item could not be run, as when it is out of attempts, or if its result could
    /// not be recorded. There is none if its work has just failed.
    pub fn error(&self) -> Option<&Error> {
        match &self.cause {
            Cause::Failed(_) => None,
            Cause::Error(error) => Some(error),
        }
    }
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::Failed(reason) => reason.fmt(f),
            Cause::Error(error) => error.fmt(f),
        }
    }
}
