//! Holds a user and a password, and asks the user's password source for fresh ones.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::format::fault::{Fault, NodeErrorKind};
use crate::text::printable;

/// Wraps text so that `Debug` does not show it, which keeps it out of logs.
#[derive(Clone)]
pub(crate) struct Secret<T = String>(pub(crate) T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Login {
    /// The user is hidden too, because the word in `redis://word@host` is often meant as a
    /// password.
    pub(crate) username: Option<Secret>,
    pub(crate) password: Option<Secret>,
    /// This is added to a refusal of the login, if the URL may not mean what its writer meant.
    pub(crate) hint: Option<&'static str>,
}

/// Returns the login for the node of that name, or says why it cannot. It is the user's code, so it
/// may block or panic.
pub(crate) type Source = Arc<dyn Fn(&str) -> Result<Login, String> + Send + Sync>;

impl Login {
    /// Whether there is anything to sign in with.
    pub(crate) fn is_given(&self) -> bool {
        self.username.is_some() || self.password.is_some()
    }

    /// Returns this login with the password that `source` gives now. A failure is marked as
    /// passing, because the source may work the next time.
    pub(crate) fn with_password_from(&self, source: &Source, node: &str) -> Result<Login, Fault> {
        match catch_unwind(AssertUnwindSafe(|| source(node))).unwrap_or(Err("it panicked".into())) {
            Ok(fresh) => Ok(Login { username: fresh.username.or(self.username.clone()), ..fresh }),
            Err(cause) => Err(Fault::new(NodeErrorKind::Auth, printable(cause)).passing()),
        }
    }
}
