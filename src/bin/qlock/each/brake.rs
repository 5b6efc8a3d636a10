//! Ending a list early.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_channel::{Receiver, Sender, bounded};
use quorumlock::CancelToken;

use crate::exit::Failure;

pub struct Brake {
    pub token: CancelToken,
    /// It is disconnected when the brake is pulled, so that a wait for the next item can end.
    pub pulled: Receiver<()>,
    state: Mutex<State>,
}

struct State {
    holding: Option<Sender<()>>,
    cause: Option<Failure>,
}

impl Brake {
    pub fn new() -> Brake {
        let (holding, pulled) = bounded(0);
        let state = Mutex::new(State { holding: Some(holding), cause: None });
        Brake { token: CancelToken::new(), pulled, state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No more items are taken. The first `cause` is how the command ends.
    pub fn pull(&self, cause: Failure) {
        let mut state = self.state();
        state.cause.get_or_insert(cause);
        self.token.cancel();
        state.holding = None;
    }

    pub fn take_cause(&self) -> Option<Failure> {
        self.state().cause.take()
    }
}
