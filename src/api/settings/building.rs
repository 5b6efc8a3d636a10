//! From settings to a builder. Each is checked here, so that an error can name its variable.

use std::time::Duration;

use super::fields::{ALTERNATIVES, ClientSettings, variable};
use crate::api::builder::{CONNECT_TIMEOUT, ClientBuilder, LONGEST_TIMEOUT, check_timeout};
use crate::api::credentials::Password;
use crate::api::files;
use crate::format::invalid::Invalid;
use crate::format::keys::Keys;
use crate::protocol::error::Error;
use crate::protocol::validity::{Drift, check_span};
use crate::random;
use crate::transport::url::address_map::AddressMap;
use crate::transport::url::parse::parse_all;

/// A cloud's command line takes seconds to make a token.
const WITH_A_COMMAND: Duration = Duration::from_secs(10);
const TLS: [&str; 5] = ["tls_ca", "tls_cert", "tls_key", "tls_server_name", "tls_insecure"];

impl ClientSettings {
    /// Reads the files, and starts a builder with these settings.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config) for a bad setting or file, and if no nodes are set. There
    /// is no default node, because a silent `localhost` would give each host a lock of its own.
    pub fn builder(&self) -> Result<ClientBuilder, Error> {
        random::new_id().map_err(Error::system)?;
        let given = self.given();
        // The TLS settings are compared by their values.
        for forms in &ALTERNATIVES[..2] {
            if let [one, other, ..] =
                forms.iter().filter(|name| given.contains(name)).collect::<Vec<_>>()[..]
            {
                let (one, other) = (self.spelled(one), self.spelled(other));
                return Err(Error::config(format!("give {one} or {other}, and not both")));
            }
        }
        let builder = self.with_login(self.with_nodes()?)?;
        self.with_tls(self.with_times(builder)?)
    }

    fn spelled(&self, name: &str) -> String {
        if self.from_env.contains(&name) { variable(name) } else { name.into() }
    }

    /// Has a failed check name the variables among `names` that are in use.
    fn blame<T>(&self, names: &[&str], checked: Result<T, impl Into<Error>>) -> Result<T, Error> {
        let used = self.given().into_iter().filter(|name| self.from_env.contains(name));
        let variables: Vec<_> = used.filter(|name| names.contains(name)).map(variable).collect();
        checked.map_err(|error| match error.into() {
            error if variables.is_empty() => error,
            error => Error::config(format!("{}: {error}", variables.join(", "))),
        })
    }

    fn with_nodes(&self) -> Result<ClientBuilder, Error> {
        let list = match &self.nodes_file {
            Some(file) => self.blame(&["nodes_file"], files::read(file))?,
            None => self.nodes.clone().unwrap_or_default(),
        };
        let mut builder = ClientBuilder::from_list(&list);
        let is_empty = builder.nodes.given.is_empty() && self.nodes_file.is_none();
        if is_empty && (self.nodes.is_none() || self.from_env.contains(&"nodes")) {
            let state = if self.from_env.contains(&"nodes") { "empty" } else { "not set" };
            let name = if self.has_read_env { variable("nodes") } else { "nodes".into() };
            let advice = "set it to the nodes' URLs, separated by commas";
            return Err(Error::config(format!("{name} is {state}: {advice}")));
        }
        self.blame(ALTERNATIVES[0], parse_all(&builder.nodes.given))?;

        let pairs = self.address_map.iter().flat_map(|map| map.split([',', '\r', '\n']));
        for pair in pairs.filter(|pair| !pair.trim().is_empty()) {
            let form =
                Invalid::new("the address map needs announced=reachable, with commas between");
            let (announced, reachable) =
                self.blame(&["address_map"], pair.split_once('=').ok_or(form))?;
            builder = builder.map_address(announced, reachable);
        }
        self.blame(&["address_map"], AddressMap::new(&builder.nodes.address_map))?;

        let prefix = self.prefix.clone().unwrap_or_default();
        self.blame(&["prefix"], Keys::new(prefix.clone()))?;
        Ok(builder.prefix(prefix).min_replicas(self.min_replicas.unwrap_or(0)))
    }

    fn with_login(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, Error> {
        builder = self.username.iter().fold(builder, ClientBuilder::username);
        builder = self.password.iter().fold(builder, ClientBuilder::password);
        builder = self.password_command.iter().fold(builder, ClientBuilder::password_command);
        if let Some(file) = self.password_file.clone() {
            let opened = self.blame(&["password_file"], Password::File(file).opened())?;
            builder.nodes.password = Some(opened);
        }
        Ok(builder)
    }

    fn with_times(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, Error> {
        let checked = |name, timeout| self.blame(&[name], check_timeout(name, timeout));
        if let Some(timeout) = self.node_timeout {
            builder = builder.node_timeout(checked("node_timeout", timeout)?);
        }
        let least = if self.password_command.is_some() { WITH_A_COMMAND } else { CONNECT_TIMEOUT };
        let ample = (self.node_timeout.unwrap_or_default() * 4).clamp(least, LONGEST_TIMEOUT);
        let timeout = checked("connect_timeout", self.connect_timeout.unwrap_or(ample))?;
        if let Some(quarantine) = self.quarantine {
            self.blame(&["quarantine"], check_span("the quarantine", quarantine))?;
            builder = builder.quarantine(quarantine);
        }
        if let Some(factor) = self.drift_factor {
            self.blame(&["drift_factor"], Drift::new(factor))?;
            builder = builder.drift_factor(factor);
        }
        builder = self.outage_timeout.into_iter().fold(builder, ClientBuilder::outage_timeout);
        Ok(builder.connect_timeout(timeout).restart_policy(self.restart_policy.unwrap_or_default()))
    }

    #[cfg(feature = "tls")]
    fn with_tls(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, Error> {
        let read = |name, file| self.blame(&[name], files::read(file));
        if let Some(file) = &self.tls_ca {
            builder = builder.tls_ca(read("tls_ca", file)?);
        }
        builder = match (&self.tls_cert, &self.tls_key) {
            (Some(chain), Some(key)) => {
                builder.tls_identity(read("tls_cert", chain)?, read("tls_key", key)?)
            }
            (None, None) => builder,
            _ => {
                let alone = "a client certificate needs both tls_cert and tls_key (--tls-cert and --tls-key)";
                return self.blame(&["tls_cert", "tls_key"], Err(Invalid::new(alone)));
            }
        };
        builder = self.tls_server_name.iter().fold(builder, ClientBuilder::tls_server_name);
        builder = builder.tls_insecure(self.tls_insecure == Some(true));
        if builder.nodes.tls.is_given() {
            self.blame(&TLS, builder.nodes.secure(&mut parse_all(&builder.nodes.given)?))?;
        }
        Ok(builder)
    }

    #[cfg(not(feature = "tls"))]
    fn with_tls(&self, builder: ClientBuilder) -> Result<ClientBuilder, Error> {
        let is_off = |name: &str| name == "tls_insecure" && self.tls_insecure == Some(false);
        let cause = "TLS settings were given, and quorumlock was built without its `tls` feature";
        match self.given().iter().any(|name| TLS.contains(name) && !is_off(name)) {
            true => self.blame(&TLS, Err(Invalid::new(cause))),
            false => Ok(builder),
        }
    }
}
