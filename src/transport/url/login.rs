//! A user and a password, and where fresh ones come from.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::format::fault::{Fault, NodeErrorKind};
use crate::text::printable;

/// Text that `Debug` does not show.
#[derive(Clone)]
pub(crate) struct Secret<T = String>(pub(crate) T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Login {
    /// Hidden too: in `redis://word@host`, the word is often meant as the password.
    pub(crate) username: Option<Secret>,
    pub(crate) password: Option<Secret>,
    /// What to say if it is refused, where the URL may not mean what its writer meant.
    pub(crate) hint: Option<&'static str>,
}

/// Gives the login for the node of that name, or says why not. It is the user's code.
pub(crate) type Source = Arc<dyn Fn(&str) -> Result<Login, String> + Send + Sync>;

impl Login {
    /// This login with what `source` gives now. One that fails may work the next time.
    pub(crate) fn renewed(&self, source: &Source, node: &str) -> Result<Login, Fault> {
        match catch_unwind(AssertUnwindSafe(|| source(node))).unwrap_or(Err("it panicked".into())) {
            Ok(fresh) => Ok(Login { username: fresh.username.or(self.username.clone()), ..fresh }),
            Err(cause) => Err(Fault::new(NodeErrorKind::Auth, printable(cause)).passing()),
        }
    }
}
