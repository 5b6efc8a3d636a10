//! Making a client from the options, and closing it before the process ends.

use std::env;
use std::ops::Deref;
use std::time::Duration;

use crossbeam_channel::bounded;
use quorumlock::{Client, ClientBuilder, Error};

use super::quarantine::QuarantineObserver;
use super::verbose::{VerboseLogger, VerboseObserver};
use crate::cli::nodes::NodeOptions;
use crate::exit::Failure;
use crate::output::{note, trace};
use crate::system::threads::spawn_detached;

/// The longest that closing waits for slow nodes to take their releases, whatever the timeouts are.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A client that is closed when it is dropped. A release returns once a majority has it, so without
/// this the process could end before the other nodes had theirs.
pub struct ClosingClient(Client);

/// Makes a client that says when it waits for a quarantine, and under `--verbose` tells each step.
pub fn connect(nodes: &NodeOptions) -> Result<ClosingClient, Failure> {
    connect_with(nodes, |builder| {
        trace("connecting");
        if nodes.verbose {
            builder.observer(VerboseObserver::new()).connect()
        } else {
            builder.observer(QuarantineObserver).connect()
        }
    })
}

/// Sets up a builder from the options, and lets `finish` make the client from it.
pub fn connect_with(
    nodes: &NodeOptions,
    finish: impl FnOnce(ClientBuilder) -> Result<Client, Error>,
) -> Result<ClosingClient, Failure> {
    if nodes.verbose && log::set_logger(&VerboseLogger).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
    let settings = nodes.settings()?;
    if settings.nodes.is_none()
        && settings.nodes_file.is_none()
        && env::var_os("QLOCK_NODES").is_none()
    {
        return Err(Failure::usage(
            "no nodes were given: use --nodes, --nodes-file or QLOCK_NODES (qlock sandbox starts some to try)",
        ));
    }
    let builder = settings.builder()?.lazy(true).wait_out_quarantine(false);
    if settings.tls_insecure == Some(true) && !nodes.verbose {
        note("warning: the servers' certificates are not checked");
    }
    Ok(ClosingClient(finish(builder)?))
}

impl Deref for ClosingClient {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Drop for ClosingClient {
    fn drop(&mut self) {
        let client = self.0.clone();
        let (closing, closed) = bounded::<()>(0);
        let close = move || {
            client.close();
            drop(closing);
        };
        if spawn_detached(close).is_ok() {
            let _ = closed.recv_timeout(CLOSE_TIMEOUT);
        }
    }
}
