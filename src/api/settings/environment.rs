//! Settings from the variables `QLOCK_…`.

use std::env;

use super::fields::{ALTERNATIVES, ClientSettings, NAMES, variable};
use crate::api::builder::ClientBuilder;
use crate::api::client::Client;
use crate::protocol::error::Error;

impl ClientSettings {
    /// Takes each setting that is not set from its variable, unless that is empty.
    ///
    /// Nodes, a password or TLS authorities that are set in any form leave the variables for all
    /// their forms unread.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) for a value that cannot be read. It names the variable.
    pub fn or_env(mut self) -> Result<ClientSettings, Error> {
        let given = self.given();
        // `tls_insecure = false` still checks certificates, so it does not stand in for `tls_ca`.
        let mut standing_in = given.clone();
        if self.tls_insecure != Some(true) {
            standing_in.retain(|name| *name != "tls_insecure");
        }
        for &name in NAMES {
            let has_alternative = ALTERNATIVES.iter().any(|forms| {
                forms.contains(&name) && forms.iter().any(|form| standing_in.contains(form))
            });
            if given.contains(&name) || has_alternative {
                continue;
            }
            let Some(value) = env::var_os(variable(name)) else { continue };
            self.from_env.push(name);
            if !value.is_empty() {
                let refuse = |why| Error::config(format!("{} {why}", variable(name)));
                self.set(name, &value).map_err(refuse)?;
            }
        }
        Ok(ClientSettings { has_read_env: true, ..self })
    }
}

impl ClientBuilder {
    /// Starts from the environment: the variable `QLOCK_NODES`, which holds a
    /// [list](ClientBuilder::from_list) of URLs, and those of the other [`ClientSettings`].
    ///
    /// # Errors
    /// As for [`ClientSettings::or_env`] and [`ClientSettings::builder`].
    pub fn from_env() -> Result<ClientBuilder, Error> {
        ClientSettings::default().or_env()?.builder()
    }
}

impl Client {
    /// Connects as `QLOCK_NODES` and the variables of the other [`ClientSettings`] say.
    ///
    /// # Errors
    /// As for [`ClientBuilder::from_env`] and [`ClientBuilder::connect`].
    pub fn from_env() -> Result<Client, Error> {
        ClientBuilder::from_env()?.connect()
    }
}
