//! Taking a lock away from its holders.

use std::sync::Arc;

use uuid::Uuid;

use super::handle::ClientHandle;
use crate::format::holder::Holder;
use crate::format::invalid::check_length;
use crate::format::remarks::LONGEST_REASON;
use crate::protocol::error::Error;
use crate::runtime::survey;
use crate::text::printable;

/// A request to take a lock away from its holders.
/// [`Client::force_release`](crate::Client::force_release) makes one, and nothing happens until
/// [`run`](ForceRelease::run) is called.
///
/// By default it only forbids the holders to renew. A live holder learns at its next renewal that
/// the lock is lost, and gives it up. A dead holder's lock expires as usual. So two guards are
/// never valid at once.
#[derive(Clone, Debug)]
#[must_use = "nothing is released until `run` is called"]
pub struct ForceRelease {
    handle: Arc<ClientHandle>,
    name: Vec<u8>,
    holder: Option<String>,
    now: bool,
    reason: String,
}

impl ForceRelease {
    pub(crate) fn new(handle: &Arc<ClientHandle>, name: &[u8]) -> ForceRelease {
        ForceRelease {
            handle: Arc::clone(handle),
            name: name.to_vec(),
            holder: None,
            now: false,
            reason: String::new(),
        }
    }

    /// Limits the release to the holder with this [`Holder::id`], so that it never ends a holder
    /// that took the lock later. Default: it ends all holders.
    pub fn if_holder(mut self, id: impl Into<String>) -> ForceRelease {
        self.holder = Some(id.into());
        self
    }

    /// Gives a reason of up to 256 bytes, which appears in the holder's error and in
    /// [`Holder::break_reason`]. Default: none.
    pub fn reason(mut self, reason: impl Into<String>) -> ForceRelease {
        self.reason = reason.into();
        self
    }

    /// Also deletes the lock's key, so that the next waiter starts at once. This is the only way to
    /// end a `min_hold`, or another program's lock.
    ///
    /// **Two holders may then work at the same time.** A live holder believes that it has the lock
    /// until its next renewal, and works beside its successor. Only fencing tokens protect data
    /// then.
    pub fn now(mut self) -> ForceRelease {
        self.now = true;
        self
    }

    /// Forces the release, and returns the holders that it ended. The list is empty if the lock was
    /// free, or if its holder was not the one given to [`if_holder`](ForceRelease::if_holder).
    ///
    /// It also ends the lock's [`leftovers`](crate::Status::leftovers), which are keys on too few
    /// nodes to hold it. It does so if nobody holds the lock, or if `if_holder` was given their id.
    ///
    /// # Errors
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if no majority answers.
    /// - [`Config`](crate::ErrorKind::Config) if the name, id or reason is bad, or if the key is
    ///   another program's and cannot be ended. Such a key is never deleted if it has no expiry,
    ///   because it may be data.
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
