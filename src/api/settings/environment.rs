//! Settings from the variables `QLOCK_…`.

use std::env;

use super::fields::{
    ClientSettings, FORMS_OF_NODES, FORMS_OF_PASSWORD, FORMS_OF_TLS_TRUST, NAMES, variable,
};
use crate::api::builder::ClientBuilder;
use crate::api::client::Client;
use crate::protocol::error::Error;

impl ClientSettings {
    /// Fills in each setting that is not set from its environment variable, unless that is empty.
    ///
    /// Some settings have several forms: the nodes, the password, and which certificates to trust.
    /// If one form is set already, the variables for all of its forms are ignored.
    ///
    /// # Errors
    /// The error is [`Config`](crate::ErrorKind::Config) if a value cannot be read. It names the
    /// variable.
    pub fn or_env(mut self) -> Result<ClientSettings, Error> {
        let given = self.given();
        // `tls_insecure = false` still checks certificates, so it does not stand in for `tls_ca`.
        let mut standing_in = given.clone();
        if self.tls_insecure != Some(true) {
            standing_in.retain(|name| *name != "tls_insecure");
        }
        let groups = [FORMS_OF_NODES, FORMS_OF_PASSWORD, FORMS_OF_TLS_TRUST];
        for &name in NAMES {
            let has_alternative = groups.iter().any(|forms| {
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
    /// Starts a builder from the environment. The variable `QLOCK_NODES` holds a
    /// [list](ClientBuilder::from_list) of URLs, and each of the other [`ClientSettings`] has a
    /// variable too.
    ///
    /// # Errors
    /// It fails as [`ClientSettings::or_env`] and [`ClientSettings::builder`] do.
    pub fn from_env() -> Result<ClientBuilder, Error> {
        ClientSettings::default().or_env()?.builder()
    }
}

impl Client {
    /// Connects to the nodes in the variable `QLOCK_NODES`, and takes the other [`ClientSettings`]
    /// from their variables.
    ///
    /// # Errors
    /// It fails as [`ClientBuilder::from_env`] and [`ClientBuilder::connect`] do.
    pub fn from_env() -> Result<Client, Error> {
        ClientBuilder::from_env()?.connect()
    }
}
