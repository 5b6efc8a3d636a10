//! A connection that has been greeted, and whether it still leads to the node's primary.

use std::time::Duration;

use redis::Value;

use super::handshake::{Description, hello};
use super::link::Link;
use crate::clock;
use crate::format::call::{About, Call};
use crate::format::fault::Fault;
use crate::format::greeting::Greeting;
use crate::format::keys::Keys;
use crate::moment::Moment;

/// The shortest idle time after which a server may close a connection (`timeout 1`).
const MAY_BE_CLOSED_AFTER: Duration = Duration::from_secs(1);
/// A replica that takes writes refuses nothing, so a busy connection asks for the role this often.
const ASK_ROLE_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct Session {
    pub(crate) link: Link,
    pub(crate) greeting: Greeting,
    /// For the user of the session to clear.
    pub(crate) is_new: bool,
    /// When the server last told its role, if it answers `HELLO`.
    pub(crate) told_role: Option<Moment>,
    pub(crate) primary_checks: Vec<PrimaryCheck>,
}

/// Fails if another server should now be used.
pub(crate) type PrimaryCheck = Box<dyn FnMut() -> Result<(), Fault> + Send>;

impl Session {
    /// Fails if the connection has closed, or the node is now another server.
    pub(crate) fn check(&mut self, keys: &Keys) -> Result<(), Fault> {
        if self.link.broken {
            return Err(Fault::closed());
        }
        self.primary_checks.iter_mut().try_for_each(|check| check())?;
        let is_idle = clock::has_passed(self.link.last_used + MAY_BE_CLOSED_AFTER);
        let question = match &mut self.told_role {
            Some(at) if is_idle || clock::has_passed(*at + ASK_ROLE_EVERY) => {
                *at = clock::now();
                hello()
            }
            // A proxy that knows no `HELLO` may know no `PING` either.
            None if is_idle => Call::new(keys, About::default(), &[]).by_digest(),
            _ => return Ok(()),
        };
        // An error reply also shows that the server is still there.
        match self.link.exchange(&question)? {
            Value::ServerError(error) if Fault::from(&error).ends_connection() => {
                Err(Fault::from(&error))
            }
            reply => match Description::new(Some(reply), None).is_replica() {
                true => Err(Fault::moved()),
                false => Ok(()),
            },
        }
    }
}
