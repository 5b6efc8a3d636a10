//! From the options to a client, and letting go of it.

use std::time::Duration;
use std::{env, thread};

use crossbeam_channel::bounded;
use quorumlock::{Client, ClientBuilder, Error};

use crate::exit::Failure;
use crate::nodes::Nodes;
use crate::output::{Logger, note};

/// The most that the nodes outside the majority get to take their releases, whatever the timeouts.
const STRAGGLERS: Duration = Duration::from_secs(5);

/// A client that waits for a frozen node only when it ends, and only if that node may have its key.
pub struct Connection(pub Client);

impl Connection {
    pub fn open(nodes: &Nodes) -> Result<Connection, Failure> {
        Connection::open_with(nodes, ClientBuilder::connect)
    }

    /// `connect` has the last word on the settings, and makes the client.
    pub fn open_with(
        nodes: &Nodes,
        connect: impl FnOnce(ClientBuilder) -> Result<Client, Error>,
    ) -> Result<Connection, Failure> {
        if nodes.verbose && log::set_logger(&Logger).is_ok() {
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
        Ok(Connection(connect(builder)?))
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
