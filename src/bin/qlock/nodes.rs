//! The options that say how to reach the nodes. The doc comments here are the help text.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::usage::duration;

#[derive(Args)]
#[command(next_help_heading = "Nodes")]
pub struct Nodes {
    /// The servers, separated by commas [default: $QLOCK_NODES]
    #[arg(long, global = true, value_name = "URL,URL,...", conflicts_with = "nodes_file")]
    pub nodes: Option<String>,
    /// A file with one URL a line, which keeps passwords out of ps
    #[arg(long, global = true, value_name = "FILE")]
    pub nodes_file: Option<PathBuf>,
    /// What to put before every key
    #[arg(long, global = true, value_name = "TEXT")]
    pub prefix: Option<OsString>,
    /// How long a node may take to answer; connecting gets four times this, and at least 2s
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration, default_value = "500ms")]
    pub node_timeout: Duration,
    /// How long a wait goes on without a majority
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration, default_value = "10s")]
    pub outage_timeout: Duration,
    /// Which restarted servers to distrust
    #[arg(
        long,
        global = true,
        value_name = "POLICY",
        ignore_case = true,
        default_value = "standard"
    )]
    pub restart_policy: Restarts,
    /// How long to distrust them; it must cover the longest lease on the name
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration, default_value = "30s")]
    pub quarantine: Duration,
    /// How many replicas of each node must have a grant before it counts
    #[arg(long, global = true, value_name = "K", default_value_t = 0)]
    pub min_replicas: u8,
    /// The certificate authorities for rediss:// nodes, as PEM [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// A client certificate, as PEM
    #[arg(long, global = true, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, global = true, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Report nodes that go down or come back, on standard error
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Restarts {
    Standard,
    Strict,
    Off,
}
