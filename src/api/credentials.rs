//! Passwords, and the files, commands and functions that give a password which changes.

use std::error::Error;
use std::fmt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use super::{files, password_command};
use crate::format::invalid::Invalid;
use crate::transport::url::login::{Login, Secret, Source};

/// A password, and optionally a user, with which a connection signs in. The function given to
/// [`ClientBuilder::credentials`](crate::ClientBuilder::credentials) returns one.
///
/// Its `Debug` output shows neither.
#[derive(Clone)]
pub struct Credentials(Login);

impl Credentials {
    /// Makes credentials from a password or an access token. The user is the one that the URL or
    /// the builder names.
    pub fn new(password: impl Into<String>) -> Credentials {
        Credentials(Login { password: Some(Secret(password.into())), ..Login::default() })
    }

    /// Sets the user to sign in as, for services where that changes with the password.
    #[must_use]
    pub fn username(mut self, username: impl Into<String>) -> Credentials {
        self.0.username = Some(Secret(username.into()));
        self
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// The user's function from a node's name to its credentials.
type CredentialsFn =
    dyn Fn(&str) -> Result<Credentials, Box<dyn Error + Send + Sync>> + Send + Sync;

/// Where the password comes from, for nodes whose URL has none.
#[derive(Clone)]
pub(super) enum Password {
    Fixed(Secret),
    File(PathBuf),
    Command(Secret),
    Function(Arc<CredentialsFn>),
}

impl Password {
    /// Reads a password file once, so that a bad one is reported early. A pipe becomes a fixed
    /// password, because it has nothing to give a second time.
    pub(super) fn opened(self) -> Result<Password, Invalid> {
        let Password::File(path) = self else { return Ok(self) };
        let password = read_password(&path)?;
        if path.is_file() {
            Ok(Password::File(path::absolute(&path).unwrap_or(path)))
        } else {
            Ok(Password::Fixed(Secret(password)))
        }
    }

    pub(super) fn fixed(&self) -> Option<Secret> {
        if let Password::Fixed(password) = self { Some(password.clone()) } else { None }
    }

    /// Returns the function that each new connection calls for its login, unless the password is
    /// fixed.
    pub(super) fn source(&self) -> Option<Source> {
        let login = |password| Credentials::new(password).0;
        Some(match self.clone() {
            Password::Fixed(_) => return None,
            Password::File(path) => {
                Arc::new(move |_| read_password(&path).map(login).map_err(|why| why.0))
            }
            Password::Command(command) => Arc::new(move |node| {
                let printed = password_command::run(&command.0, node)?;
                only_line(&printed).map(login).map_err(|why| format!("the command's output {why}"))
            }),
            Password::Function(function) => Arc::new(move |node| {
                function(node).map(|credentials| credentials.0).map_err(|error| error.to_string())
            }),
        })
    }
}

fn read_password(path: &Path) -> Result<String, Invalid> {
    only_line(&files::read(path)?).map_err(|why| files::unreadable(path, format_args!("it {why}")))
}

/// Returns the one line of `text` that is not blank. Its spaces are kept, because they may be part
/// of the password.
pub(super) fn only_line(text: &str) -> Result<String, &'static str> {
    if text.contains('\0') {
        return Err("is not UTF-8 text");
    }
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
    match lines.filter(|line| !line.trim().is_empty()).collect::<Vec<_>>()[..] {
        [password] => Ok(password.to_owned()),
        [] => Err("is empty"),
        _ => Err("has more than one line, and must have the password alone"),
    }
}
