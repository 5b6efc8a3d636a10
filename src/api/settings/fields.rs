//! The settings and their names.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

#[cfg(doc)]
use crate::api::builder::ClientBuilder;
use crate::protocol::settings::RestartPolicy;

/// A client's settings as plain values, which can come from the environment or a configuration
/// file. A field that is `None` leaves the [`ClientBuilder`]'s default.
///
/// Each field has an environment variable, which is `QLOCK_` followed by the field's name in
/// capitals. With the feature `serde`, the field's name is also a key of a configuration file. In
/// both, a duration is written like `500ms` or `1h30m`, or as a number of seconds.
///
/// ```
/// # let servers = quorumlock::testing::Servers::start(3)?;
/// let mut settings = quorumlock::ClientSettings::default();
/// settings.nodes = Some(servers.urls().join(","));
/// settings.prefix = Some("billing:".into());
/// let client = settings.or_env()?.builder()?.connect()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ClientSettings {
    /// The nodes' URLs, as a [list](ClientBuilder::from_list).
    pub nodes: Option<String>,
    /// A file with that list, to use in place of `nodes`.
    pub nodes_file: Option<PathBuf>,
    /// See [`ClientBuilder::prefix`].
    pub prefix: Option<Vec<u8>>,
    /// See [`ClientBuilder::username`].
    pub username: Option<String>,
    /// See [`ClientBuilder::password`].
    pub password: Option<String>,
    /// See [`ClientBuilder::password_file`].
    pub password_file: Option<PathBuf>,
    /// See [`ClientBuilder::password_command`].
    pub password_command: Option<String>,
    /// See [`ClientBuilder::node_timeout`].
    pub node_timeout: Option<Duration>,
    /// See [`ClientBuilder::connect_timeout`]. Here the default is four node timeouts, but at least
    /// 2 s, or at least 10 s with a password command.
    pub connect_timeout: Option<Duration>,
    /// See [`ClientBuilder::outage_timeout`].
    pub outage_timeout: Option<Duration>,
    /// See [`ClientBuilder::drift_factor`].
    pub drift_factor: Option<f64>,
    /// See [`ClientBuilder::restart_policy`]. As text it is `standard`, `strict` or `off`.
    pub restart_policy: Option<RestartPolicy>,
    /// See [`ClientBuilder::quarantine`].
    pub quarantine: Option<Duration>,
    /// See [`ClientBuilder::min_replicas`].
    pub min_replicas: Option<u8>,
    /// Pairs for [`ClientBuilder::map_address`], as `announced=reachable` with commas between them.
    pub address_map: Option<String>,
    /// A PEM file with the certificate authorities to trust. All TLS settings need the feature
    /// `tls`.
    pub tls_ca: Option<PathBuf>,
    /// A PEM file with the client's certificate chain.
    pub tls_cert: Option<PathBuf>,
    /// A PEM file with the private key of the client's certificate.
    pub tls_key: Option<PathBuf>,
    /// The name that a server's certificate must have.
    pub tls_server_name: Option<String>,
    /// Whether to accept any certificate.
    pub tls_insecure: Option<bool>,
    /// These are the fields whose variable was found in the environment, so that errors can name
    /// it.
    pub(super) from_env: Vec<&'static str>,
    /// This is true after `or_env`, so that the error for missing nodes can name `QLOCK_NODES`.
    pub(super) has_read_env: bool,
}

// The fields in each of these groups are different ways to give one setting, and a user picks one.
pub(super) const FORMS_OF_NODES: &[&str] = &["nodes", "nodes_file"];
pub(super) const FORMS_OF_PASSWORD: &[&str] = &["password", "password_file", "password_command"];
pub(super) const FORMS_OF_TLS_TRUST: &[&str] = &["tls_ca", "tls_insecure"];

/// Returns the name of a setting's environment variable.
pub(super) fn variable(name: &str) -> String {
    format!("QLOCK_{}", name.to_ascii_uppercase())
}

/// Writes `NAMES` and `given` from one list of the fields. It fails to compile if the list misses
/// a field.
macro_rules! names {
    ($($field:ident),*) => {
        pub(super) const NAMES: &[&str] = &[$(stringify!($field)),*];

        impl ClientSettings {
            /// Returns the names of the fields that are set.
            pub(super) fn given(&self) -> Vec<&'static str> {
                let ClientSettings { $($field,)* from_env: _, has_read_env: _ } = self;
                [$($field.is_some().then_some(stringify!($field))),*].into_iter().flatten().collect()
            }
        }
    };
}

names! {
    nodes, nodes_file, prefix, username, password, password_file, password_command, node_timeout,
    connect_timeout, outage_timeout, drift_factor, restart_policy, quarantine, min_replicas,
    address_map, tls_ca, tls_cert, tls_key, tls_server_name, tls_insecure
}

impl fmt::Debug for ClientSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientSettings").field("given", &self.given()).finish_non_exhaustive()
    }
}
