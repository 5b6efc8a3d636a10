//! Ending a list before all its items are done, after a signal or when no item can run.

use std::sync::OnceLock;

use quorumlock::CancelToken;

use crate::exit::Failure;

pub struct EarlyEnd {
    /// The library takes no more items once this is cancelled.
    pub token: CancelToken,
    cause: OnceLock<Failure>,
}

impl EarlyEnd {
    pub fn new() -> EarlyEnd {
        EarlyEnd { token: CancelToken::new(), cause: OnceLock::new() }
    }

    /// Lets no more items be taken. The first `cause` that is given decides the exit status.
    pub fn trigger(&self, cause: Failure) {
        let _ = self.cause.set(cause);
        self.token.cancel();
    }

    pub fn into_cause(self) -> Option<Failure> {
        self.cause.into_inner()
    }
}
