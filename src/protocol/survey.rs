//! Asking every node over a connection of its own, and waiting for all of them.

use std::time::Duration;

use super::error::Error;
use super::quorum::Quorum;
use super::status::Status;
use crate::format::call::Call;
use crate::format::fault::{Fault, NodeError};
use crate::format::keys::{Keys, LockKey};
use crate::format::reply::{Contents, Reply};

/// A host's way to connect to every node anew.
pub(crate) trait Survey {
    /// Runs the task on every node, and returns their answers in the order of configuration.
    async fn on_every_node<E: SurveyTask>(&self, task: &E) -> Vec<Result<E::Output, NodeError>>;
}

/// What a survey does on each node.
pub(crate) trait SurveyTask: Sync {
    type Output: Send;

    /// Does the task on one node. `keys` says how our keys are named on that node.
    async fn run(
        &self,
        node: &mut impl SurveyConnection,
        keys: &Keys,
    ) -> Result<Self::Output, Fault>;
}

/// A survey's connection to one node.
pub(crate) trait SurveyConnection {
    async fn run(&mut self, call: &Call) -> Result<Reply, Fault>;

    /// Says for each of these prefixes whether any client has locked with it on this node.
    async fn in_use<'a>(
        &mut self,
        prefixes: impl Iterator<Item = &'a Keys>,
    ) -> Result<Vec<bool>, Fault>;
}

/// The task of reading who holds a name and who waits for it.
struct InspectTask {
    name: LockKey,
    /// Our wall clock, which a node needs to judge whether a witness has ended.
    wall: Duration,
}

impl SurveyTask for InspectTask {
    type Output = Contents;

    async fn run(&self, node: &mut impl SurveyConnection, keys: &Keys) -> Result<Contents, Fault> {
        let call = Call::inspect(keys, self.wall, std::slice::from_ref(&self.name));
        Ok(node.run(&call).await?.contents()?.pop().unwrap_or_default())
    }
}

/// Finds out who holds `name`, and who waits for it. It fails unless a majority answers.
pub(crate) async fn status(
    quorum: &Quorum,
    survey: &impl Survey,
    name: &[u8],
) -> Result<Status, Error> {
    let task = InspectTask { name: quorum.settings.keys.lock(name)?, wall: quorum.host.wall() };
    let seen = survey.on_every_node(&task).await;
    quorum.require_majority("cannot read the lock", &seen)?;
    Ok(Status::new(quorum, name, seen))
}
