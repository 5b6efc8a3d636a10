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
        let (given, checks_certificates) = (self.given(), self.tls_insecure != Some(true));
        let is_off = |set: &&str| *set == "tls_insecure" && checks_certificates;
        let is_open = |name: &&str| {
            let forms = ALTERNATIVES.into_iter().find(|forms| forms.contains(name));
            let stands_in = |set| forms.is_some_and(|forms| forms.contains(set)) && !is_off(set);
            !given.iter().any(|set| set == name || stands_in(set))
        };
        for name in NAMES.iter().copied().filter(is_open) {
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
