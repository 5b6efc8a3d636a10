//! From the options to a client, and letting go of it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;
use std::{env, thread};

use crossbeam_channel::bounded;
use quorumlock::{Client, ClientBuilder, RestartPolicy};

use crate::exit::Failure;
use crate::nodes::{Nodes, Restarts};
use crate::output::{Logger, shown};
use crate::usage::hide_passwords;

const LARGEST_FILE: u64 = 1 << 20;
/// The most that the nodes outside the majority get to take their releases, whatever the timeouts.
const STRAGGLERS: Duration = Duration::from_secs(5);

/// A client that waits for a frozen node only when it ends, and only if that node may have its key.
pub struct Connection(pub Client);

impl Connection {
    pub fn open(nodes: &Nodes) -> Result<Connection, Failure> {
        Connection::open_with(nodes, |builder| builder)
    }

    /// `adjust` has the last word on the settings.
    pub fn open_with(
        nodes: &Nodes,
        adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Connection, Failure> {
        if nodes.verbose && log::set_logger(&Logger).is_ok() {
            log::set_max_level(log::LevelFilter::Info);
        }
        let connect_timeout = nodes.node_timeout.saturating_mul(4);
        let mut builder = listed(nodes)?
            .lazy(true)
            .prefix(nodes.prefix.clone().unwrap_or_default().as_encoded_bytes())
            .node_timeout(nodes.node_timeout)
            .connect_timeout(
                connect_timeout.clamp(Duration::from_secs(2), Duration::from_secs(3600)),
            )
            .outage_timeout(nodes.outage_timeout)
            .quarantine(nodes.quarantine)
            .min_replicas(nodes.min_replicas)
            .restart_policy(match nodes.restart_policy {
                Restarts::Standard => RestartPolicy::Standard,
                Restarts::Strict => RestartPolicy::Strict,
                Restarts::Off => RestartPolicy::Off,
            });
        if let Some(ca) = &nodes.tls_ca {
            builder = builder.tls_ca(read(ca)?);
        }
        if let (Some(certificate), Some(key)) = (&nodes.tls_cert, &nodes.tls_key) {
            builder = builder.tls_identity(read(certificate)?, read(key)?);
        }
        Ok(Connection(adjust(builder).connect()?))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let (client, (closing, closed)) = (self.0.clone(), bounded::<()>(0));
        let close = move || {
            client.close();
            drop(closing);
        };
        if thread::Builder::new().spawn(close).is_ok() {
            let _ = closed.recv_timeout(STRAGGLERS);
        }
    }
}

fn listed(nodes: &Nodes) -> Result<ClientBuilder, Failure> {
    match (&nodes.nodes, &nodes.nodes_file) {
        (Some(_), Some(_)) => Err(Failure::usage("give --nodes or --nodes-file, and not both")),
        (Some(list), None) => Ok(ClientBuilder::from_list(list)),
        (None, Some(file)) => Ok(ClientBuilder::from_list(&read(file)?)),
        (None, None) if env::var_os("QLOCK_NODES").is_some() => Ok(ClientBuilder::from_env()?),
        (None, None) => Err(Failure::usage(
            "no nodes were given: use --nodes, --nodes-file or QLOCK_NODES (qlock sandbox starts some to try)",
        )),
    }
}

fn read(path: &Path) -> Result<String, Failure> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(LARGEST_FILE + 1)));
    let cause = match text {
        Ok(text) if text.len() as u64 <= LARGEST_FILE => return Ok(text),
        Ok(_) => "it is over 1 MiB".into(),
        Err(error) => error.to_string(),
    };
    let path = shown(hide_passwords(&path.to_string_lossy()));
    Err(Failure::usage(format!("cannot read {path}: {cause}")))
}
