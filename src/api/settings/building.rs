//! Turning settings into a builder. The builder checks them too, but only here can an error name
//! the environment variable that a bad value came from.

use std::time::Duration;

use super::fields::{ClientSettings, FORMS_OF_NODES, FORMS_OF_PASSWORD, variable};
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

/// A password command needs a longer connect timeout, because a cloud's command-line tool takes
/// seconds to make a token.
const CONNECT_TIMEOUT_WITH_COMMAND: Duration = Duration::from_secs(10);
const TLS_SETTINGS: [&str; 5] =
    ["tls_ca", "tls_cert", "tls_key", "tls_server_name", "tls_insecure"];

impl ClientSettings {
    /// Reads the files that the settings name, and starts a builder with these settings.
    ///
    /// # Errors
    /// The error is [`Config`](crate::ErrorKind::Config) if a setting or file is bad, or if no
    /// nodes are set. There is no default node, because a silent `localhost` would give each host a
    /// lock of its own.
    pub fn builder(&self) -> Result<ClientBuilder, Error> {
        // This checks that the system gives random numbers, because reading a URL would panic
        // without them.
        random::new_id().map_err(Error::system)?;
        let given = self.given();
        // `tls_ca` and `tls_insecure` are checked later, because they conflict only if
        // `tls_insecure` is true.
        for forms in [FORMS_OF_NODES, FORMS_OF_PASSWORD] {
            if let [one, other, ..] =
                forms.iter().filter(|name| given.contains(name)).collect::<Vec<_>>()[..]
            {
                let (one, other) = (self.display_name(one), self.display_name(other));
                return Err(Error::config(format!("give {one} or {other}, and not both")));
            }
        }
        let builder = self.with_login(self.with_nodes()?)?;
        self.with_tls(self.with_times(builder)?)
    }

    /// Returns a setting's name as the user gave it: its variable if it came from the environment.
    fn display_name(&self, name: &str) -> String {
        if self.from_env.contains(&name) { variable(name) } else { name.into() }
    }

    /// Returns `checked`, which is the result of checking the settings `names`. If it is an error,
    /// the environment variables that those settings came from are put before its message.
    fn name_variables<T>(
        &self,
        names: &[&str],
        checked: Result<T, impl Into<Error>>,
    ) -> Result<T, Error> {
        let used = self.given().into_iter().filter(|name| self.from_env.contains(name));
        let variables: Vec<_> = used.filter(|name| names.contains(name)).map(variable).collect();
        checked.map_err(|error| match error.into() {
            error if variables.is_empty() => error,
            error => Error::config(format!("{}: {error}", variables.join(", "))),
        })
    }

    fn with_nodes(&self) -> Result<ClientBuilder, Error> {
        let list = match &self.nodes_file {
            Some(file) => self.name_variables(&["nodes_file"], files::read(file))?,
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
        self.name_variables(FORMS_OF_NODES, parse_all(&builder.nodes.given))?;

        let pairs = self.address_map.iter().flat_map(|map| map.split([',', '\r', '\n']));
        for pair in pairs.filter(|pair| !pair.trim().is_empty()) {
            let form =
                Invalid::new("the address map needs announced=reachable, with commas between");
            let (announced, reachable) =
                self.name_variables(&["address_map"], pair.split_once('=').ok_or(form))?;
            builder = builder.map_address(announced, reachable);
        }
        self.name_variables(&["address_map"], AddressMap::new(&builder.nodes.address_map))?;

        let prefix = self.prefix.clone().unwrap_or_default();
        self.name_variables(&["prefix"], Keys::new(prefix.clone()))?;
        Ok(builder.prefix(prefix).min_replicas(self.min_replicas.unwrap_or(0)))
    }

    fn with_login(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, Error> {
        if let Some(username) = &self.username {
            builder = builder.username(username);
        }
        if let Some(password) = &self.password {
            builder = builder.password(password);
        }
        if let Some(command) = &self.password_command {
            builder = builder.password_command(command);
        }
        if let Some(file) = self.password_file.clone() {
            let opened = self.name_variables(&["password_file"], Password::File(file).opened())?;
            builder.nodes.password = Some(opened);
        }
        Ok(builder)
    }

    fn with_times(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, Error> {
        let checked = |name, timeout| self.name_variables(&[name], check_timeout(name, timeout));
        if let Some(timeout) = self.node_timeout {
            builder = builder.node_timeout(checked("node_timeout", timeout)?);
        }
        let least = if self.password_command.is_some() {
            CONNECT_TIMEOUT_WITH_COMMAND
        } else {
            CONNECT_TIMEOUT
        };
        let ample = (self.node_timeout.unwrap_or_default() * 4).clamp(least, LONGEST_TIMEOUT);
        let timeout = checked("connect_timeout", self.connect_timeout.unwrap_or(ample))?;
        if let Some(quarantine) = self.quarantine {
            self.name_variables(&["quarantine"], check_span("the quarantine", quarantine))?;
            builder = builder.quarantine(quarantine);
        }
        if let Some(factor) = self.drift_factor {
            self.name_variables(&["drift_factor"], Drift::new(factor))?;
            builder = builder.drift_factor(factor);
        }
        if let Some(timeout) = self.outage_timeout {
            builder = builder.outage_timeout(timeout);
        }
        Ok(builder.connect_timeout(timeout).restart_policy(self.restart_policy.unwrap_or_default()))
    }

    #[cfg(feature = "tls")]
    fn with_tls(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, Error> {
        let read = |name, file| self.name_variables(&[name], files::read(file));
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
                return self.name_variables(&["tls_cert", "tls_key"], Err(Invalid::new(alone)));
            }
        };
        if let Some(name) = &self.tls_server_name {
            builder = builder.tls_server_name(name);
        }
        builder = builder.tls_insecure(self.tls_insecure == Some(true));
        if builder.nodes.tls.is_given() {
            self.name_variables(
                &TLS_SETTINGS,
                builder.nodes.secure(&mut parse_all(&builder.nodes.given)?),
            )?;
        }
        Ok(builder)
    }

    #[cfg(not(feature = "tls"))]
    fn with_tls(&self, builder: ClientBuilder) -> Result<ClientBuilder, Error> {
        let is_off = |name: &str| name == "tls_insecure" && self.tls_insecure == Some(false);
        let cause = "TLS settings were given, and quorumlock was built without its `tls` feature";
        if self.given().iter().any(|name| TLS_SETTINGS.contains(name) && !is_off(name)) {
            return self.name_variables(&TLS_SETTINGS, Err(Invalid::new(cause)));
        }
        Ok(builder)
    }
}
