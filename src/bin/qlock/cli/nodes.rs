//! The options that say how to reach the nodes. The doc comments here are the help text.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use quorumlock::{ClientSettings, RestartPolicy};

use super::values::duration;
use crate::exit::Failure;

#[derive(Args)]
#[command(
    next_help_heading = "Nodes (each also from the environment, as QLOCK_NODES, QLOCK_TLS_CA and so on)"
)]
pub struct NodeOptions {
    /// The servers, separated by commas
    #[arg(long, global = true, value_name = "URL,URL,...", conflicts_with = "nodes_file")]
    pub nodes: Option<String>,
    /// A file with one URL a line, which keeps passwords out of ps
    #[arg(long, global = true, value_name = "FILE")]
    pub nodes_file: Option<PathBuf>,
    /// What to put before every key
    #[arg(long, global = true, value_name = "TEXT")]
    pub prefix: Option<OsString>,
    /// The ACL user, for nodes whose URL names none
    #[arg(long, global = true, value_name = "NAME")]
    pub username: Option<String>,
    /// A file with the password, read again at each connect
    #[arg(long, global = true, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
    /// A shell command that prints the password for $QLOCK_NODE, run again at each connect
    #[arg(long, global = true, value_name = "COMMAND")]
    pub password_command: Option<String>,
    /// How long a node may take to answer [default: 500ms]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    pub node_timeout: Option<Duration>,
    /// How long it may take to connect [default: four node timeouts, and at least 2s, or 10s with a password command]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    pub connect_timeout: Option<Duration>,
    /// How long a wait goes on without a majority [default: 10s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    pub outage_timeout: Option<Duration>,
    /// Which restarted servers to distrust [default: standard]
    #[arg(long, global = true, value_name = "POLICY", ignore_case = true)]
    pub restart_policy: Option<RestartPolicyName>,
    /// How long they keep newcomers out [default: 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    pub quarantine: Option<Duration>,
    /// How many replicas of each node must have a grant before it counts [default: 0]
    #[arg(long, global = true, value_name = "K")]
    pub min_replicas: Option<u8>,
    /// Where to connect when a Sentinel or a cluster announces an address, as behind NAT or Docker
    #[arg(long, global = true, value_name = "ANNOUNCED=REACHABLE,...")]
    pub address_map: Vec<String>,
    /// The certificate authorities for rediss:// nodes, as PEM [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// A client certificate, as PEM
    #[arg(long, global = true, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, global = true, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// The name that a server's certificate must have, as through a tunnel [default: the URL's host]
    #[arg(long, global = true, value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// Accept any certificate, with a warning
    #[arg(long, global = true)]
    pub tls_insecure: bool,
    /// Tell each step, with its time, on standard error
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RestartPolicyName {
    Standard,
    Strict,
    Off,
}

impl NodeOptions {
    /// Returns the settings from the flags, and from the environment where a flag is not given.
    pub fn settings(&self) -> Result<ClientSettings, Failure> {
        // The library refuses these pairs too, but its message names its own settings and not our
        // flags. clap sees no conflict between a flag before the command's name and one after it.
        if self.nodes.is_some() && self.nodes_file.is_some() {
            return Err(Failure::usage("give --nodes or --nodes-file, and not both"));
        }
        if self.password_file.is_some() && self.password_command.is_some() {
            return Err(Failure::usage("give --password-file or --password-command, and not both"));
        }
        let mut settings = ClientSettings::default();
        macro_rules! copy_flags {
            ($($flag:ident),*) => { $(settings.$flag = self.$flag.clone();)* };
        }
        copy_flags! {
            nodes, nodes_file, username, password_file, password_command, node_timeout,
            connect_timeout, outage_timeout, quarantine, min_replicas, tls_ca, tls_cert, tls_key,
            tls_server_name
        }
        settings.prefix = self.prefix.clone().map(OsString::into_encoded_bytes);
        settings.address_map = (!self.address_map.is_empty()).then(|| self.address_map.join(","));
        settings.tls_insecure = self.tls_insecure.then_some(true);
        settings.restart_policy = self.restart_policy.map(|policy| match policy {
            RestartPolicyName::Standard => RestartPolicy::Standard,
            RestartPolicyName::Strict => RestartPolicy::Strict,
            RestartPolicyName::Off => RestartPolicy::Off,
        });
        Ok(settings.or_env()?)
    }
}
