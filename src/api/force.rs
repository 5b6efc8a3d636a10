//! Taking a lock away from its holders.

use std::sync::Arc;

use uuid::Uuid;

use super::handle::Handle;
use crate::format::holder::Holder;
use crate::format::invalid::check_length;
use crate::format::remarks::LONGEST_REASON;
use crate::protocol::error::Error;
use crate::runtime::survey;
use crate::text::printable;

/// A forced release, from [`Client::force_release`](crate::Client::force_release). Nothing happens until [`run`](ForceRelease::run).
///
/// By default it only forbids renewal. A live holder learns at its next renewal that the lock is
/// lost, and gives it up. A dead holder's lock expires as usual. Two guards are never valid at once.
#[derive(Clone, Debug)]
#[must_use = "nothing is released until `run` is called"]
pub struct ForceRelease {
    handle: Arc<Handle>,
    name: Vec<u8>,
    holder: Option<String>,
    now: bool,
    reason: String,
}

impl ForceRelease {
    pub(crate) fn new(handle: &Arc<Handle>, name: &[u8]) -> ForceRelease {
        ForceRelease {
            handle: Arc::clone(handle),
            name: name.to_vec(),
            holder: None,
            now: false,
            reason: String::new(),
        }
    }

    /// Ends only the holder with this [`Holder::id`], and never one who came after it. Default: all holders.
    pub fn if_holder(mut self, id: impl Into<String>) -> ForceRelease {
        self.holder = Some(id.into());
        self
    }

    /// Up to 256 bytes that the holder's error says, and that [`Holder::break_reason`] shows. Default: none.
    pub fn reason(mut self, reason: impl Into<String>) -> ForceRelease {
        self.reason = reason.into();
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
    /// If nobody holds the lock, or their id is given, it ends its [`leftovers`](crate::Status::leftovers).
    ///
    /// # Errors
    /// [`Unavailable`](crate::ErrorKind::Unavailable) without a majority.
    /// [`Config`](crate::ErrorKind::Config) for a bad name, id or reason, or a foreign key that it cannot end.
    /// A foreign key with no expiry may be data, and is never deleted.
    pub fn run(self) -> Result<Vec<Holder>, Error> {
        let parse = |id: &String| {
            Uuid::try_parse(id.trim()).map_err(|_| {
                Error::config(format!(
                    "\"{}\" is not a holder's id, which has 32 hex digits",
                    printable(id)
                ))
            })
        };
        let wanted = self.holder.as_ref().map(parse).transpose()?;
        check_length("the reason", self.reason.as_bytes(), LONGEST_REASON)?;
        let holders =
            survey::force(&self.handle.running.engine, &self.name, wanted, self.now, &self.reason)?;
        for holder in &holders {
            log::warn!("forced the release of lock \"{}\" from {holder}", printable(&self.name));
        }
        Ok(holders)
    }
}
