//! Taking a lock away from its holders.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use crate::client::Client;
use crate::error::Error;
use crate::holder::Holder;
use crate::node::Claim;
use crate::target::Target;
use crate::text::printable;

/// How much longer than the key its tombstone lasts.
const MARGIN: Duration = Duration::from_secs(1);

/// A forced release, from [`Client::force_release`]. Nothing happens until [`run`](ForceRelease::run).
///
/// By default it only forbids renewal. A live holder learns at its next renewal that the lock is
/// lost, and gives it up. A dead holder's lock expires as usual. Two guards are never valid at once.
#[derive(Clone, Debug)]
#[must_use = "nothing is released until `run` is called"]
pub struct ForceRelease {
    client: Client,
    name: Vec<u8>,
    holder: Option<String>,
    now: bool,
}

impl ForceRelease {
    pub(crate) fn new(client: Client, name: &[u8]) -> ForceRelease {
        ForceRelease { client, name: name.to_vec(), holder: None, now: false }
    }

    /// Ends only the holder with this [`Holder::id`], and never one who came after it. Default: all holders.
    pub fn if_holder(mut self, id: impl Into<String>) -> ForceRelease {
        self.holder = Some(id.into());
        self
    }

    /// Also deletes the key, so that the next waiter starts at once.
    ///
    /// **This gives up exclusion.** A live holder believes that it has the lock until its next
    /// renewal, and works beside its successor. Only fencing tokens protect data then. It is also the
    /// only way to end a `min_hold`, or another program's lock.
    pub fn now(mut self) -> ForceRelease {
        self.now = true;
        self
    }

    /// Does it, and returns the holders that it ended: none if the lock was free, or held by someone else.
    ///
    /// # Errors
    /// [`Unavailable`](crate::ErrorKind::Unavailable) without a majority.
    /// [`Config`](crate::ErrorKind::Config) for a bad name or id, or a foreign key that it cannot end.
    /// A foreign key with no expiry may be data, and is never deleted.
    pub fn run(self) -> Result<Vec<Holder>, Error> {
        let quorum = &self.client.engine().quorum;
        let parse = |id: &String| {
            Uuid::try_parse(id.trim()).map_err(|_| {
                Error::config(format!(
                    "\"{}\" is not a holder's id, which has 32 hex digits",
                    printable(id)
                ))
            })
        };
        let wanted = self.holder.as_ref().map(parse).transpose()?;
        let mut holders = super::of_name(quorum, &self.name)?.holders;
        holders.retain(|holder| wanted.is_none() || wanted == holder.value().map(|value| value.id));
        if holders.is_empty() {
            return Ok(holders);
        }

        let claim = |holder: &Holder| {
            let target = Arc::new(Target::new(quorum.keys(), [&self.name], holder.mode())?);
            let (id, value) = match (holder.value(), holder.expires_in()) {
                (Some(value), _) => (value.id, value.text.clone()),
                (None, Some(_)) if self.now && holder.is_foreign() => (Uuid::nil(), String::new()),
                (None, expiry) => {
                    let remedy = if expiry.is_some() {
                        "only a release \"now\" can end it"
                    } else {
                        "it may be data, so delete it by hand"
                    };
                    return Err(Error::config(format!(
                        "lock {target} is held by {holder}: {remedy}"
                    )));
                }
            };
            Ok((
                Claim::new(id, target, value, None),
                holder.expires_in().unwrap_or_default() + MARGIN,
            ))
        };
        let claims = holders.iter().map(claim).collect::<Result<Vec<_>, _>>()?;
        quorum
            .survey_majority("cannot force a release", |visit| visit.revoke(&claims, self.now))?;
        holders.iter().for_each(|holder| {
            log::warn!("forced the release of lock \"{}\" from {holder}", printable(&self.name))
        });
        Ok(holders)
    }
}
