//! The state that a client shares with its clones, locks and guards.

use std::fmt;
use std::sync::Arc;

use super::retry::RetryPolicy;
use crate::format::target::{Mode, Target};
use crate::protocol::error::Error;
use crate::protocol::quorum::Quorum;
use crate::runtime::cancel::CancelToken;
use crate::runtime::engine::Running;

/// What a client's clones, locks and guards share. Dropping the last of them ends the client's
/// threads.
pub(crate) struct ClientHandle {
    pub(crate) running: Running,
    pub(super) retry: Arc<dyn RetryPolicy>,
    pub(super) shutdown: CancelToken,
}

impl ClientHandle {
    pub(super) fn quorum(&self) -> &Quorum {
        &self.running.engine.quorum
    }

    /// Returns the target for an exclusive lock on `name`.
    pub(super) fn target(&self, name: &[u8]) -> Result<Arc<Target>, Error> {
        Ok(Arc::new(Target::one(self.quorum().settings.keys.lock(name)?, Mode::Exclusive)))
    }
}

impl fmt::Debug for ClientHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes: Vec<_> = self.quorum().nodes.iter().map(|node| &node.name).collect();
        f.debug_struct("Client").field("nodes", &nodes).finish_non_exhaustive()
    }
}
