//! Asking every node over a connection of its own, and waiting for all of them.

use super::error::Error;
use super::quorum::Quorum;
use super::status::Status;
use crate::format::call::Call;
use crate::format::fault::{Fault, NodeError};
use crate::format::keys::Keys;
use crate::format::reply::{Contents, Reply};

/// A host's way to connect to every node anew.
pub(crate) trait Survey {
    /// Each node's answer to the errand, in the order of configuration.
    async fn on_every_node<E: Errand>(&self, errand: &E) -> Vec<Result<E::Answer, NodeError>>;
}

/// What a survey does on each node.
pub(crate) trait Errand: Sync {
    type Answer: Send;

    async fn run(&self, node: &mut impl Visit) -> Result<Self::Answer, Fault>;
}

/// A survey's connection to one node.
pub(crate) trait Visit {
    async fn run(&mut self, call: &Call) -> Result<Reply, Fault>;

    /// Whether any client has locked on this node with each of these prefixes.
    async fn in_use<'a>(
        &mut self,
        prefixes: impl Iterator<Item = &'a Keys>,
    ) -> Result<Vec<bool>, Fault>;
}

struct Inspection(Call);

impl Errand for Inspection {
    type Answer = Contents;

    async fn run(&self, node: &mut impl Visit) -> Result<Contents, Fault> {
        Ok(node.run(&self.0).await?.contents()?.pop().unwrap_or_default())
    }
}

/// Who holds `name`, and who waits for it. It fails unless a majority answers.
pub(crate) async fn status(
    quorum: &Quorum,
    survey: &impl Survey,
    name: &[u8],
) -> Result<Status, Error> {
    let keys = &quorum.settings.keys;
    let seen = survey
        .on_every_node(&Inspection(Call::inspect(keys, quorum.host.wall(), &[keys.lock(name)?])))
        .await;
    quorum.require_majority("cannot read the lock", &seen)?;
    Ok(Status::new(quorum, name, seen))
}
