//! A link to a server that has been accepted as a node's primary, and the checks that it still is.

use std::time::Duration;

use redis::Value;

use super::handshake::{ServerDescription, hello};
use super::link::Link;
use crate::clock;
use crate::format::call::{Call, Preamble};
use crate::format::fault::Fault;
use crate::format::greeting::Greeting;
use crate::format::keys::Keys;
use crate::moment::Moment;

/// A server with `timeout 1`, the lowest setting, may close a connection that is idle for this
/// long.
const MAY_BE_CLOSED_AFTER: Duration = Duration::from_secs(1);
/// A primary that is demoted to a writable replica refuses nothing. To notice that, even a busy
/// connection asks for the server's role this often.
const ASK_ROLE_EVERY: Duration = Duration::from_secs(5);

/// A link to the server that is a node's primary.
pub(crate) struct Session {
    pub(crate) link: Link,
    pub(crate) greeting: Greeting,
    /// This is true until the lane has passed the greeting on, which it must do once for each
    /// session.
    pub(crate) is_new: bool,
    /// This is when the server last told its role. It is `None` if the server does not answer
    /// `HELLO`.
    pub(crate) told_role: Option<Moment>,
    pub(crate) primary_checks: Vec<PrimaryCheck>,
}

/// A check that fails once the node's host name or its Sentinel points to another server.
pub(crate) type PrimaryCheck = Box<dyn FnMut() -> Result<(), Fault> + Send>;

impl Session {
    /// Fails if the connection has closed, or another server has become the node's primary. It runs
    /// before every batch, so it asks the server only when one of the periods above has passed.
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
            // A proxy that does not know `HELLO` may not know `PING` either, so an empty batch is
            // sent.
            None if is_idle => Call::new(keys, Preamble::default(), &[]).by_digest(),
            _ => return Ok(()),
        };
        // Most error replies are fine, because they show that the server is still there.
        match self.link.exchange(&question)? {
            Value::ServerError(error) if Fault::from(&error).ends_connection() => {
                Err(Fault::from(&error))
            }
            reply => {
                let is_replica = ServerDescription::new(Some(reply), None).is_replica();
                if is_replica { Err(Fault::moved()) } else { Ok(()) }
            }
        }
    }
}
