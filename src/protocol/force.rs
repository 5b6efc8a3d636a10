//! Taking a lock away from its holders.

use std::time::Duration;

use uuid::Uuid;

use super::error::Error;
use super::quorum::Quorum;
use super::survey::{Survey, SurveyConnection, SurveyTask, status};
use crate::format::call::{Call, Preamble};
use crate::format::fault::Fault;
use crate::format::holder::Holder;
use crate::format::keys::{Keys, LockKey};
use crate::format::operation::{Item, Operation};
use crate::format::remarks::SAME_NOTE;
use crate::format::target::Target;
use crate::moment::millis;

/// A tombstone lasts this much longer than the key whose release it forces.
const TOMBSTONE_MARGIN: Duration = Duration::from_secs(1);
/// One script call ends at most this many holders.
const HOLDERS_PER_CALL: usize = 200;

/// A forced release whose holders are known, and have yet to be ended.
pub(crate) struct Force<'a> {
    pub(crate) holders: Vec<Holder>,
    name: LockKey,
    /// The other prefixes and names that spell the same key.
    aliases: Vec<(Keys, LockKey)>,
    wall: Duration,
    /// Whether the keys are deleted at once. Otherwise they stay, but cannot be renewed.
    frees: bool,
    reason: &'a str,
}

impl<'a> Force<'a> {
    /// Asks every node who holds `name`, and chooses whom to end: the `wanted` holder, or else all.
    ///
    /// While the lock has a holder, a key on a minority of the nodes is most likely a grant that a
    /// waiter is about to undo. So such a key is ended only if its id is the `wanted` one.
    pub(crate) async fn plan(
        quorum: &Quorum,
        survey: &impl Survey,
        name: &[u8],
        wanted: Option<Uuid>,
        frees: bool,
        reason: &'a str,
    ) -> Result<Force<'a>, Error> {
        let (keys, status) = (&quorum.settings.keys, status(quorum, survey, name).await?);
        let leftovers = if status.is_held() && wanted.is_none() { &[] } else { status.leftovers() };
        let is_wanted =
            |holder: &&Holder| wanted.is_none() || wanted == holder.value().map(|value| value.id);
        let holders: Vec<_> =
            status.holders().iter().chain(leftovers).filter(is_wanted).cloned().collect();
        let wall = quorum.host.wall();
        // The calls are made only to check them. If one holder cannot be ended, this fails before
        // any other has been.
        calls(keys, wall, name, &holders, frees, reason)?;
        let name = keys.lock(name)?;
        Ok(Force { holders, aliases: keys.aliases(&name), name, wall, frees, reason })
    }

    /// Ends the holders on every node, and returns them. It fails unless a majority has done that.
    pub(crate) async fn carry_out(
        self,
        quorum: &Quorum,
        survey: &impl Survey,
    ) -> Result<Vec<Holder>, Error> {
        if !self.holders.is_empty() {
            let done = survey.on_every_node(&self).await;
            quorum.require_majority("cannot force a release", &done)?;
        }
        Ok(self.holders)
    }
}

impl SurveyTask for Force<'_> {
    type Output = ();

    async fn run(&self, node: &mut impl SurveyConnection, keys: &Keys) -> Result<(), Fault> {
        self.end_holders(node, keys, &self.name).await?;
        // A holder looks for its tombstone under its own prefix, and the key does not show where
        // that prefix ends. So every prefix that it could be, and that is in use, gets a tombstone.
        let in_use = node.in_use(self.aliases.iter().map(|(keys, _)| keys)).await;
        let aliases = self.aliases.iter().zip(in_use.unwrap_or_default());
        for ((keys, name), _) in aliases.filter(|(_, is_used)| *is_used) {
            self.end_holders(node, keys, name).await?;
        }
        Ok(())
    }
}

impl Force<'_> {
    async fn end_holders(
        &self,
        node: &mut impl SurveyConnection,
        keys: &Keys,
        name: &LockKey,
    ) -> Result<(), Fault> {
        let calls = calls(keys, self.wall, name.name(), &self.holders, self.frees, self.reason);
        for call in calls.iter().flatten() {
            node.run(call).await?.succeeded()?;
        }
        Ok(())
    }
}

/// Makes the script calls that end `holders`. It fails if one of them cannot be ended.
pub(crate) fn calls(
    keys: &Keys,
    wall: Duration,
    name: &[u8],
    holders: &[Holder],
    frees: bool,
    reason: &str,
) -> Result<Vec<Call>, Error> {
    let targets = holders.iter().map(|holder| Target::new(keys, [name], holder.mode()));
    let targets = targets.collect::<Result<Vec<_>, _>>()?;
    let items =
        holders.iter().zip(&targets).map(|(holder, target)| item(holder, target, frees, reason));
    let items = items.collect::<Result<Vec<_>, _>>()?;
    Ok(items
        .chunks(HOLDERS_PER_CALL)
        .map(|items| Call::new(keys, Preamble::at(wall), items))
        .collect())
}

fn item<'a>(
    holder: &'a Holder,
    target: &'a Target,
    frees: bool,
    reason: &'a str,
) -> Result<Item<'a>, Error> {
    let (id, value) = match (holder.value(), holder.expires_in()) {
        (Some(value), _) => (value.id, value.text.as_str()),
        (None, Some(_)) if frees && holder.is_foreign() => (Uuid::nil(), ""),
        (None, expiry) => {
            let remedy = match expiry {
                _ if !holder.is_foreign() => {
                    "give the key prefix that they use, and the name without it"
                }
                Some(_) => "only a release \"now\" can end it",
                None => "it may be data, so delete it by hand",
            };
            return Err(Error::config(format!("lock {target} is held by {holder}: {remedy}")));
        }
    };
    let tombstone = millis(holder.expires_in().unwrap_or_default() + TOMBSTONE_MARGIN);
    let operation = Operation::Revoke { tombstone, frees, reason };
    Ok(Item { operation, id, target, mode: target.mode, value, note: Some(SAME_NOTE), place: None })
}
