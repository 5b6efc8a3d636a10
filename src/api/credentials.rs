//! Passwords, and the sources of those that change.

use std::error::Error;
use std::fmt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use super::{files, password_command};
use crate::format::invalid::Invalid;
use crate::transport::url::login::{Login, Secret, Source};

/// What a connection signs in with: see [`ClientBuilder::credentials`](crate::ClientBuilder::credentials).
///
/// `Debug` shows none of it.
#[derive(Clone)]
pub struct Credentials(Login);

impl Credentials {
    /// A password or a token, for the user that the URL or the builder names.
    pub fn new(password: impl Into<String>) -> Credentials {
        Credentials(Login { password: Some(Secret(password.into())), ..Login::default() })
    }

    /// The user to sign in as, where that changes with the password.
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

type Function = dyn Fn(&str) -> Result<Credentials, Box<dyn Error + Send + Sync>> + Send + Sync;

#[derive(Clone)]
pub(super) enum Password {
    Fixed(Secret),
    File(PathBuf),
    Command(Secret),
    Function(Arc<Function>),
}

impl Password {
    /// Checks a file by reading it. A pipe has nothing to give a second time.
    pub(super) fn opened(self) -> Result<Password, Invalid> {
        let Password::File(path) = self else { return Ok(self) };
        let password = in_file(&path)?;
        Ok(match path.is_file() {
            true => Password::File(path::absolute(&path).unwrap_or(path)),
            false => Password::Fixed(Secret(password)),
        })
    }

    pub(super) fn fixed(&self) -> Option<Secret> {
        if let Password::Fixed(password) = self { Some(password.clone()) } else { None }
    }

    pub(super) fn source(&self) -> Option<Source> {
        let login = |password| Credentials::new(password).0;
        Some(match self.clone() {
            Password::Fixed(_) => return None,
            Password::File(path) => {
                Arc::new(move |_| in_file(&path).map(login).map_err(|why| why.0))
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

fn in_file(path: &Path) -> Result<String, Invalid> {
    only_line(&files::read(path)?).map_err(|why| files::unreadable(path, format_args!("it {why}")))
}

/// The password in `text`. Spaces on its line are part of it.
pub(super) fn only_line(text: &str) -> Result<String, &'static str> {
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
    match lines.filter(|line| !line.trim().is_empty()).collect::<Vec<_>>()[..] {
        _ if text.contains('\0') => Err("is not UTF-8 text"),
        [password] => Ok(password.to_owned()),
        [] => Err("is empty"),
        _ => Err("has more than one line, and must have the password alone"),
    }
}
